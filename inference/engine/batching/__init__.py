"""Proves from a model's graph that merging requests along axis 0 cannot change their answers.

The graph is interpreted with symbolic sizes (`sizes`). Each value is described by where its rows
lie (`values`), and each operator that is known to keep rows apart has a rule (`rules`). `graphs`
applies the rules, and `proof` judges the model's inputs and outputs.
"""
