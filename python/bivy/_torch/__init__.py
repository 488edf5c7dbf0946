"""Imports PyTorch models. docs/pytorch.md is the manual.

`importer` has from_torch. `tracing` exports the module as ATen ops, `lowering` and `rules` turn those into graph nodes,
`building` names the graph's outputs, and `reference` runs PyTorch's own step for the check. `trials` runs the module to
find what a trace cannot show. `branches` steers Python's branches on random numbers, and `merging` joins their traces.
"""
