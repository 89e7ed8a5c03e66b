"""`dal`'s settings. The mix of its opinions and its interval are fitted: see calibration.py.

docs/methods.md explains the parts.
"""

from mlflow_autoeval.estimators.dal.network import Architecture

# Sizes, which bound the cost.
MOST_FOLD_ROWS = 10_000
MOST_GROUP_ROWS = 512
SAMPLE_ROWS = 5000  # that get every signal, where no extra view limits the sample
PROTOTYPE_ROWS = 7500

# The opinions. Their networks are decayed hard, since they must carry over to unseen shifts.
FEATURE_HEAD = Architecture(hidden=64, steps=300, decay=2)
AUXILIARY_CLASSIFIER = Architecture(hidden=128, steps=600, decay=2)
NEIGHBOURS = 2  # prototypes, which stand for about ten rows
# With fewer, a class that one fold knows is one that the other lacks, and opinions learnt from a
# fold would teach that agreement means a mistake.
FEWEST_ROWS_OF_A_CLASS = 6

# The ensemble.
MEMBERS = 8
MEMBER = Architecture(hidden=24, steps=2500, decay=0.1)  # fewer steps on a small fit
# Trained opinions are at their best on the shifts that they were trained on, so meta-sets flatter
# them. The first, plain members do without, and the members' spread shows what that is worth.
PLAIN_MEMBERS = 3
TRAINED_FAMILIES = ("auxiliary", "pooled")
# These take a batch that is only surer for a damaged one, so they judge its familiarity alone.
HIDDEN_FAMILIES = ("buckets",)
# There are far fewer groups than rows, so group signals start small and are blurred.
GROUP_SIGNAL_SCALE = 0.3
GROUP_SIGNAL_NOISE = 0.15
CLEAN_SET_WEIGHT = 3  # most real batches are healthy, so a faint shift must not be presumed
VALIDATION_EVERY = 10  # of so many pairs of meta-sets, one pair is kept out of the fit
STUDENT = Architecture(hidden=8, steps=300, decay=0.1)  # carries a sample over to its batch

# A batch counts as half new once its mean has moved by this share of a row's typical distance.
HALF_NEW_OFFSET = 0.2
HALF_REMOTE = 0.1  # in the logarithm of its rows' distances from the reference's cells
EXTRAPOLATING = 1.5  # the novelty above which a batch is unlike every meta-set
