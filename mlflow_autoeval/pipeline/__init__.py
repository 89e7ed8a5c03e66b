"""The reference, its meta-sets, and passes of the model over them."""
