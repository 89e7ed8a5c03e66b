"""A model of any framework, turned into class scores and features."""
