"""Rules for Keras's layers, by the name of the class.

A rule takes the pass, the layer, and then the arguments of the layer's `call` apart from `training`.
"""

from bivy._keras.layers import attention, convolution, core, merging, noise, normalization, recurrent

RULES = {
    name: rule
    for family in (attention, convolution, core, merging, noise, normalization, recurrent)
    for name, rule in family.RULES.items()
}
