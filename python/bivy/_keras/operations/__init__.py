"""Rules for keras.ops, by the name of the operation's class.

A rule takes the operation, which holds its settings, and then the arguments of its `call`: values, arrays and numbers.
"""

from bivy._keras.operations import activations, arithmetic, shaping, spatial

RULES = activations.RULES | arithmetic.RULES | shaping.RULES | spatial.RULES
