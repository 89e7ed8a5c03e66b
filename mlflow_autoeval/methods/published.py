"""The published methods, by evaluator name."""

from mlflow_autoeval.methods import (
    atc,
    confscore,
    cott,
    dal_c,
    dal_f,
    doc,
    entropy,
    fid,
    fid_net,
    kcfca,
    nuclear_norm,
    rotation,
)

PUBLISHED = {
    "dal-c": dal_c.METHOD,
    "dal-f": dal_f.METHOD,
    "fid": fid.METHOD,
    "fid-net": fid_net.METHOD,
    "atc": atc.METHOD,
    "rotation": rotation.METHOD,
    "confscore": confscore.METHOD,
    "entropy": entropy.METHOD,
    "kcfca": kcfca.METHOD,
    "doc": doc.METHOD,
    "cott": cott.METHOD,
    "nuclear-norm": nuclear_norm.METHOD,
}
