"""The built-in dense network as a Keras model, which is how it runs on a GPU."""

from typing import Any


def build(params: dict[str, Any], input_shape: tuple[int, ...], outputs: int) -> Any:
    import keras
    from keras import initializers, layers

    def dense(width: int, is_zero: bool = False, **options: Any) -> Any:
        stddev = params.get("init_stddev", "auto")
        is_plain = params.get("init") == "normal"
        if is_zero:
            first = initializers.Zeros()
        elif stddev == "auto":
            shape = "untruncated_normal" if is_plain else "truncated_normal"
            first = initializers.VarianceScaling(1.0, "fan_avg", shape)
        else:
            kind = initializers.RandomNormal if is_plain else initializers.TruncatedNormal
            first = kind(stddev=stddev)
        return layers.Dense(width, kernel_initializer=first, **options)

    limit = params.get("max_norm")
    stack = [keras.Input(input_shape), layers.Flatten()]
    stack += [layers.Dropout(params.get("input_dropout", 0))]
    stack += [layers.GaussianNoise(params["input_noise"])] if params.get("input_noise") else []
    for width in params.get("hidden_sizes", [256]):
        constraint = keras.constraints.MaxNorm(limit) if limit else None
        is_normalized, noise = params.get("batch_norm", False), params.get("hidden_noise")
        stack += [dense(width, use_bias=not is_normalized, kernel_constraint=constraint)]
        stack += [layers.BatchNormalization(momentum=0.9, scale=False)] if is_normalized else []
        stack += [layers.GaussianNoise(noise)] if noise else []
        stack += [layers.Activation(params.get("activation", "relu").lower())]
        stack += [layers.Dropout(params.get("dropout", 0))]
    return keras.Sequential([*stack, dense(outputs, params.get("output_init") == "zeros")])
