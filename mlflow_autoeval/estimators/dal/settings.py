"""`dal`'s settings. They were set by hand on the benchmark's development sets, tables and text.

docs/methods.md explains the parts, and docs/benchmarks.md has the ablation.
"""

from mlflow_autoeval.estimators.dal.network import Architecture

# Sizes, which bound the cost.
MOST_FOLD_ROWS = 10_000
MOST_GROUP_ROWS = 512
SAMPLE_ROWS = 5000  # that get every signal, where no extra view limits the sample
PROTOTYPE_ROWS = 7500
MOST_STACKED_CLASSES = 50  # beyond this, meta-sets hold too few rows of each

# The opinions. Their networks are decayed hard, since they must carry over to unseen shifts.
FEATURE_HEAD = Architecture(hidden=64, steps=300, decay=2)
AUXILIARY_CLASSIFIER = Architecture(hidden=128, steps=600, decay=2)
STACKER = Architecture(hidden=96, steps=1000, decay=0.5)
NEIGHBOURS = 2  # prototypes, which stand for about ten rows
# With fewer, a class that one fold knows is one that the other lacks, and opinions learnt from a
# fold would teach that agreement means a mistake.
FEWEST_ROWS_OF_A_CLASS = 6

# The ensemble.
MEMBERS = 8
MEMBER = Architecture(hidden=24, steps=2500, decay=0.1)  # fewer steps on a small fit
# Trained opinions are at their best on the shifts that they were trained on, so meta-sets flatter
# them. The first, plain members do without, and the members' disagreement widens the interval.
PLAIN_MEMBERS = 3
TRAINED_FAMILIES = ("auxiliary", "head", "pooled", "stacked")
MEMBERS_WITHOUT_STACKER = 5
# There are far fewer groups than rows, so group signals start small and are blurred.
GROUP_SIGNAL_SCALE = 0.3
GROUP_SIGNAL_NOISE = 0.15
CLEAN_SET_WEIGHT = 3  # most real batches are healthy, so a faint shift must not be presumed
VALIDATION_EVERY = 10  # of so many pairs of meta-sets, one pair is kept out of the fit
STUDENT = Architecture(hidden=8, steps=300, decay=0.1)  # carries a sample over to its batch

# A model far better than the auxiliary classifier, such as a pretrained one, also carries over to
# new sources far better. After a mild drop, the trained opinions' dissent is mostly their fault.
STRONG_MODEL_ERROR_RATIO = 1.5
STRONG_MODEL_ERROR_GAP = 0.04
STRONG_MODEL_DROPS = (0.1, 0.3)  # between these, the plain members' extra weight fades out
STRONG_MODEL_WEIGHT = 0.8

# Inputs that move with the world are shrunk towards confidence, where meta-sets were unclear.
MOST_SHRINKAGE = 0.8
HALF_SHRINKAGE_ERROR = 0.07  # the held-out error at which it is half of that
BALANCED_SHARE = 0.6  # of balanced confidence, which is right if the class mix has held

# The interval.
RESIDUAL_SHARE = 0.15  # held-out residuals come from a quarter of the members, on few rows
DISAGREEMENT_FACTOR = 2
LEAST_DEVIATION = 0.007
NOVELTY_DEVIATION = 0.15  # for each unit of novelty above 1
MOST_NOVELTY_DEVIATION = 0.35
EXTRAPOLATING = 1.5  # the novelty above which a batch is unlike every meta-set
# Real shift is no meta-set. The allowance grows with the drop, and is smaller above the estimate,
# since it is confident errors that go unseen.
UNSEEN_SHARE_OF_DROP = 0.3
MOST_UNSEEN_DEVIATION = 0.04
UNSEEN_ABOVE = 0.6
