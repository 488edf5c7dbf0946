"""Each model joins many layers, and `from_keras` raises unless one step of it matches Keras's own."""

import keras
import numpy as np
import pytest
from keras import layers, ops, regularizers

import bivy
from keras_support import given, quick_keras_weights  # noqa: F401


def joined(inputs, branches, loss="mse"):
    """One model whose output holds every branch."""
    model = keras.Model(inputs, layers.Concatenate()([layers.Flatten()(branch) for branch in branches]))
    model.compile(loss=loss)
    return model


def images():
    x = given(6, 5, 2)
    y = layers.Conv2D(4, 3, strides=2, padding="same", activation="relu")(x)
    first = {"data_format": "channels_first"}
    return x, [
        layers.BatchNormalization(momentum=0.7)(y),
        layers.Conv2D(2, 2, dilation_rate=2, padding="same", groups=2, use_bias=False)(y),
        layers.Conv2D(2, (2, 1), **first)(x),
        layers.DepthwiseConv2D(2, depth_multiplier=2, padding="same")(x),
        layers.SeparableConv2D(3, 3, strides=2, depth_multiplier=2)(x),
        layers.Conv2DTranspose(2, 3, strides=2, padding="same")(y),
        layers.MaxPooling2D(3, 2, padding="same")(x),
        layers.AveragePooling2D(3, 2, padding="same")(x),
        layers.GlobalAveragePooling2D()(y),
        layers.UpSampling2D((2, 1))(y),
        layers.Cropping2D(((1, 0), (1, 1)))(layers.ZeroPadding2D((1, 2))(y)),
    ]


def more_images():
    x = given(4, 5, 4)
    y = layers.Dense(4)(x)
    first = {"data_format": "channels_first"}
    transposed = [
        layers.Conv2DTranspose(1, size, strides=stride, padding=padding, output_padding=extra)(y)
        for size, stride, padding, extra in [
            ((1, 4), (3, 2), "valid", None),
            ((2, 4), (3, 2), "same", None),
            ((3, 4), 2, "same", 1),
            (3, 2, "same", 0),
            (2, 2, "valid", 1),
        ]
    ]
    return x, [
        *transposed,
        layers.Conv2DTranspose(2, 2, dilation_rate=2, **first)(y),
        layers.SeparableConv2D(2, 2, padding="same", **first)(y),
        layers.MaxPooling2D(**first)(y),
        layers.AveragePooling2D(3, 1, padding="same", **first)(y),
        layers.AdaptiveAveragePooling2D((2, 1))(y),
        layers.AdaptiveMaxPooling2D((2, 5))(y),
        layers.GlobalMaxPooling2D(keepdims=True, **first)(y),
        layers.Flatten(**first)(layers.ZeroPadding2D(1, **first)(y)),
        layers.UpSampling2D(2, interpolation="bilinear")(y),
        layers.UpSampling2D((1, 2), interpolation="bicubic", **first)(y),
        layers.Resizing(3, 7)(y),
        layers.SpatialDropout2D(0.5)(layers.RandomFlip()(y)),
    ]


def signals_and_volumes():
    x = given(8, 3)
    y = layers.Conv1D(4, 3, padding="causal", dilation_rate=2)(x)
    cube = layers.Reshape((2, 4, -1, 2))(y)
    return x, [
        layers.Conv1DTranspose(2, 3, strides=2)(y),
        layers.DepthwiseConv1D(3, strides=2, padding="same")(y),
        layers.SeparableConv1D(2, 2)(y),
        layers.MaxPooling1D(3, padding="same")(y),
        layers.AveragePooling1D(2)(layers.UpSampling1D(3)(layers.Cropping1D((1, 2))(y))),
        layers.RepeatVector(2)(layers.GlobalMaxPooling1D()(layers.ZeroPadding1D()(y))),
        layers.Permute((2, 1))(y),
        layers.Conv3D(2, 2, padding="same")(cube),
        layers.Conv3DTranspose(1, 2, strides=(2, 1, 1))(cube),
        layers.MaxPooling3D()(
            layers.UpSampling3D((1, 2, 1))(cube) + layers.Dense(2)(layers.ZeroPadding3D((0, 2, 0))(cube))
        ),
        layers.GlobalAveragePooling3D()(layers.Cropping3D((0, 1, 0))(layers.AveragePooling3D((1, 1, 2))(cube))),
    ]


def norms():
    x = given(3, 2, 4)
    y = layers.Dense(4)(
        layers.Rescaling([0.5, 1, 2, 3], 1)(layers.Normalization(mean=[1, 2, 3, 4], variance=[1, 4, 9, 2])(x))
    )
    shared = layers.BatchNormalization(momentum=0.5)
    return x, [
        shared(shared(y) ** 2),
        layers.BatchNormalization(axis=1, center=False)(y),
        layers.BatchNormalization(trainable=False, scale=False)(y),
        layers.TimeDistributed(layers.BatchNormalization(momentum=0.5))(y),
        layers.LayerNormalization()(y),
        layers.LayerNormalization(axis=[1, 3], center=False)(y),
        layers.RMSNormalization()(y),
        layers.GroupNormalization(2)(y),
        layers.GroupNormalization(-1, axis=1)(y),
        layers.UnitNormalization()(y),
        layers.Normalization(axis=None, mean=2, variance=3, invert=True)(y),
    ]


def activations():
    x = given(2, 4)
    y = layers.Dense(4)(x) * 3
    names = """relu relu6 leaky_relu elu celu selu gelu glu silu hard_silu mish sigmoid hard_sigmoid log_sigmoid
        softplus sparse_plus sparse_sigmoid squareplus softsign tanh hard_tanh tanh_shrink hard_shrink soft_shrink
        softmax log_softmax exponential linear"""
    return x, [
        *(layers.Activation(name)(y) for name in names.split()),
        layers.Dense(2, activation=layers.LeakyReLU(0.1))(y),
        layers.Dense(2, activation=lambda z: keras.activations.gelu(z, approximate=True))(y),
        layers.ReLU(max_value=2, negative_slope=0.1, threshold=0.5)(y),
        layers.ReLU(6)(y),
        layers.ELU(0.5)(y),
        layers.PReLU(shared_axes=[1])(y),
        layers.Softmax(axis=[1, 2])(y),
        layers.Softmax(axis=1)(y),
        layers.AlphaDropout(0.3)(layers.GaussianDropout(0.3)(layers.GaussianNoise(1)(layers.Dropout(0.5)(y)))),
    ]


def merges():
    inputs = [given(3, 4), given(4), given(1, dtype="int32")]
    a, b = layers.Dense(4)(inputs[0]), layers.EinsumDense("ab,bcd->acd", (3, 4), bias_axes="d")(inputs[1])
    inner = keras.Sequential([layers.Dense(4, "tanh", activity_regularizer="l2"), layers.Identity()])
    penalized = layers.Dense(
        2, kernel_regularizer=regularizers.L1L2(0.1, 0.2), bias_regularizer=lambda w: ops.sum(w**4)
    )
    kinds = [layers.Add, layers.Subtract, layers.Multiply, layers.Average, layers.Maximum, layers.Minimum]
    return inputs, [
        *(kind()([a, b]) for kind in kinds),
        layers.Add()([a, inputs[1]]),
        layers.Dot(-1, normalize=True)([a, b]),
        layers.Dot((2, 1))([a, inputs[1]]),
        layers.Dot(1)([inputs[1], inputs[1]]),
        layers.Concatenate(1)([inner(a), inner(b)]),
        layers.ActivityRegularization(l1=0.1)(penalized(a)),
        layers.Dense(3, kernel_regularizer=regularizers.OrthogonalRegularizer(1.0))(b),
        layers.Dense(2, trainable=False, kernel_regularizer="l2")(b),
        layers.Embedding(7, 2, embeddings_regularizer="l1")(inputs[2]),
        layers.Dense(1)(inputs[2]),
        layers.Lambda(lambda pair, by: pair[0][:, :1] * by - ops.mean(pair[1], 1, keepdims=True), arguments={"by": 2})(
            [a, b]
        ),
    ]


def operations():
    x = given(3, 4)
    y = layers.Dense(4)(x)
    size = ops.abs(y) + 0.5
    return x, [
        *(f(size) for f in (ops.log, ops.log1p, ops.log2, ops.sqrt, ops.rsqrt, ops.reciprocal, ops.floor, ops.round)),
        *(f(y) for f in (ops.sin, ops.cos, ops.arctan, ops.erf, ops.sign, ops.negative, ops.stop_gradient)),
        *(f(y, axis=1) for f in (ops.sum, ops.mean, ops.max, ops.min, ops.prod, ops.var, ops.std, ops.logsumexp)),
        *(f(y, axis=-1) for f in (ops.cumsum, ops.flip, ops.normalize, ops.expand_dims)),
        2 - y / size + size**y + y % 2 + ops.divide_no_nan(y, ops.zeros_like(y)) + y * np.arange(4.0, dtype="float32"),
        ops.where((y > 0) & ~(x <= 0), ops.clip(y, 0.2, 0.6), ops.maximum(y, -0.3)),
        ops.cast(ops.any(y > 0, axis=1), "float32") + ops.sum(ops.one_hot(ops.argmax(y, axis=2), 4), axis=1),
        layers.Lambda(lambda z: ops.norm(z, axis=-1))(y),
        y[:, 1, None, -3:],
        y[..., ::2],
        ops.take(y, [1, -1], axis=2),
        ops.take_along_axis(y, ops.argmin(y, axis=1, keepdims=True), axis=1),
        ops.reshape(y, (-1, 2, 6)),
        ops.moveaxis(ops.stack([y, size], 1), 1, -1),
        ops.squeeze(ops.split(y, [1, 3], axis=2)[0], -1),
        ops.unstack(ops.concatenate([y, x], 1), axis=2)[1],
        ops.pad(y, [(0, 0), (1, 2), (0, 1)], "reflect"),
        ops.roll(ops.tile(ops.repeat(y, 2, axis=1), (1, 1, 2)), 1, axis=2),
        y @ ops.swapaxes(y, 1, 2) + ops.einsum("bij,bkj->bik", y, size),
        y @ np.ones((4, 2), "float32"),
    ]


def masked_sequences():
    ids = given(4, dtype="int32")
    x = layers.Embedding(9, 3, mask_zero=True)(ids)
    y, *states = layers.LSTM(2, return_sequences=True, return_state=True, dropout=0.2, recurrent_dropout=0.2)(x)
    return ids, [
        layers.LSTM(2, return_sequences=True)(x, initial_state=states),
        layers.Bidirectional(layers.GRU(2, return_sequences=True))(y),
        layers.SimpleRNN(2, go_backwards=True)(layers.BatchNormalization()(y)),
        layers.GlobalAveragePooling1D()(layers.TimeDistributed(layers.Dense(2))(y)),
    ]


def more_sequences():
    x = given(4, 2)
    masked = layers.Masking(-1.0)(x)
    other = layers.Embedding(5, 2, mask_zero=True)(ids := given(4))
    state = layers.Dense(2)(x[:, 0])
    return [x, ids], [
        layers.GRU(2, reset_after=False, activation="relu", return_sequences=True, go_backwards=True)(masked),
        layers.GRU(2, return_sequences=True, go_backwards=True)(x, initial_state=[state], mask=ops.not_equal(ids, 0)),
        layers.LSTM(2, recurrent_activation="hard_sigmoid", use_bias=False, unroll=True)(masked),
        *layers.Bidirectional(layers.LSTM(2, return_state=True), merge_mode="mul")(masked),
        layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True), merge_mode="ave")(x),
        layers.RNN([layers.LSTMCell(3), layers.GRUCell(2)])(masked),
        layers.TimeDistributed(keras.Sequential([layers.Reshape((2, 1)), layers.Conv1D(2, 2), layers.Flatten()]))(x),
        *(
            layers.GlobalAveragePooling1D()(merge([masked, other]))
            for merge in (layers.Add(), layers.Multiply(), layers.Maximum(), layers.Concatenate())
        ),
    ]


def attention():
    ids, memory = given(4, dtype="int32"), given(3, 4)

    def embedded():
        return layers.Embedding(9, 4, mask_zero=True)(ids)

    x = embedded()
    block = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(2, 2)(x, x)]))
    grid = layers.Reshape((3, 2, 2))(memory)
    return [ids, memory], [
        layers.GlobalAveragePooling1D()(block),
        block,
        *layers.MultiHeadAttention(2, 3, 2, dropout=0.1)(memory, embedded(), return_attention_scores=True),
        layers.MultiHeadAttention(1, 2, output_shape=3, use_bias=False)(memory, memory, use_causal_mask=True),
        layers.MultiHeadAttention(2, 2)(memory, memory, attention_mask=np.eye(3, dtype=bool)[None, ::-1].copy()),
        layers.MultiHeadAttention(2, 2, attention_axes=(1, 2))(grid, grid),
        layers.MultiHeadAttention(2, 2, sliding_window=2, use_gate=True)(memory, memory),
        layers.GroupQueryAttention(2, 4, 2)(memory, embedded()),
        layers.Attention(use_scale=True)([embedded(), embedded()], use_causal_mask=True),
        layers.Attention(score_mode="concat")([memory, embedded()]),
        layers.AdditiveAttention()([embedded(), memory]),
    ]


def slow(*builds):
    return [pytest.param(build, marks=pytest.mark.slow) for build in builds]


@pytest.mark.parametrize(
    "build",
    [
        *(images, norms, activations, merges, masked_sequences),
        *slow(operations, more_images, signals_and_volumes, more_sequences, attention),
    ],
)
def test_a_step_matches_keras(build):
    model = joined(*build())
    before = model.get_weights()
    assert isinstance(bivy.from_keras(model), bivy.Model)
    for old, new in zip(before, model.get_weights(), strict=True):
        np.testing.assert_array_equal(old, new)


def test_slopes_at_zero_follow_the_back_end():
    model = keras.Sequential([given(3), layers.Dense(4, "leaky_relu", bias_regularizer="l1"), layers.Dense(1)])
    model.layers[0].bias.assign(np.zeros(4, "float32"))
    model.compile(loss="mse")
    assert isinstance(bivy.from_keras(model, {"x": np.zeros((2, 3))}), bivy.Model)
