"""The dense network's params."""

from mnist_exp.spec.params import Derived, Get, Param
from mnist_exp.spec.rules import Flag, Number, Sizes, Word


def _has_layers(get: Get) -> bool:
    return bool(get("hidden_sizes"))


SHARE = Number(0, 1, open_high=True)
LOSS_HINTS = dict.fromkeys(
    ("categorical_crossentropy", "sparse_categorical_crossentropy", "log_loss"), "cross_entropy"
) | {"mean_squared_error": "mse", "mean_absolute_error": "mae"}

_DECLARED = (
    Param(
        "hidden_sizes",
        Sizes(),
        (256,),
        "Widths of the hidden layers; `[]` is a linear model.",
        aliases=("hidden_layer_sizes", "hidden_units", "units", "layers", "hidden", "n_layers"),
    ),
    Param(
        "activation",
        Word(("relu", "sigmoid", "tanh", "elu", "gelu"), {"logistic": "sigmoid"}),
        "relu",
        "Of the hidden layers.",
        applies=_has_layers,
        needs=("hidden_sizes",),
    ),
    Param(
        "loss",
        Word(("cross_entropy", "mse", "quadratic", "mae", "huber"), LOSS_HINTS),
        Derived("`cross_entropy` for classes, else `mse`"),
        "For classes: softmax `cross_entropy`; `mse` of raw outputs against one-hot labels; or "
        "`quadratic`, half the squared distance of sigmoid outputs from them. For regression, on "
        "the scaled target: `mse`, `mae`, or `huber`, which turns linear at one deviation.",
        aliases=("criterion", "loss_fn"),
    ),
    Param(
        "init",
        Word(("truncated_normal", "normal")),
        "truncated_normal",
        "How first weights are drawn; the truncated form is cut at two deviations.",
        applies=lambda get: bool(get("init_stddev")),
        needs=("init_stddev",),
        aliases=("initializer", "kernel_initializer"),
    ),
    Param(
        "init_stddev",
        Number(0, 1_000_000, word="auto"),
        "auto",
        "Deviation of the first weights; `auto` is Glorot's scale.",
        applies=lambda get: _has_layers(get) or get("output_init") != "zeros",
        needs=("hidden_sizes", "output_init"),
        aliases=("stddev", "std", "init_std"),
    ),
    Param("output_init", Word(("like_hidden", "zeros")), "like_hidden", "Of the output layer."),
    Param(
        "bias_init",
        Word(("zeros", "like_weights", "small_uniform")),
        "zeros",
        "First biases; `small_uniform` is 0 to 0.01.",
    ),
    Param(
        "optimizer",
        Word(("adam", "sgd", "momentum", "adagrad"), {"adamw": "adam` and set `weight_decay"}),
        "adam",
        "Each updates as Keras's does.",
        aliases=("solver",),
    ),
    Param(
        "learning_rate",
        Number(0, 1e12, open_low=True),
        Derived(
            "0.001 for `adam`, else 0.01", lambda get: 0.001 if get("optimizer") == "adam" else 0.01
        ),
        "The peak rate.",
        needs=("optimizer",),
        aliases=("lr", "learning_rate_init", "eta"),
    ),
    Param(
        "momentum",
        SHARE,
        0.9,
        "Of the `momentum` optimizer.",
        applies=lambda get: bool(get("optimizer") == "momentum"),
        needs=("optimizer",),
    ),
    Param(
        "schedule",
        Word(("constant", "cosine")),
        "constant",
        "`cosine` falls to 0 over the trial's whole length.",
        aliases=("scheduler", "lr_schedule"),
    ),
    Param("warmup", SHARE, 0.0, "Share of the updates over which the rate first rises from 0."),
    Param(
        "dropout",
        SHARE,
        0.0,
        "Share of hidden units dropped.",
        applies=_has_layers,
        needs=("hidden_sizes",),
        aliases=("dropout_rate", "keep_prob"),
    ),
    Param("input_dropout", SHARE, 0.0, "Share of inputs dropped."),
    Param("input_noise", Number(0, 100), 0.0, "Deviation of Gaussian noise on the scaled inputs."),
    Param(
        "hidden_noise",
        Number(0, 100),
        0.0,
        "Deviation of Gaussian noise ahead of each activation. It needs `batch_norm` to do much, "
        "or the weights outgrow it.",
        applies=_has_layers,
        needs=("hidden_sizes",),
    ),
    Param(
        "batch_norm",
        Flag(),
        False,
        "Gives each hidden unit mean 0 and deviation 1 over the batch, ahead of its bias. "
        "The exported layers have it folded in.",
        applies=_has_layers,
        needs=("hidden_sizes",),
        aliases=("batch_normalization", "batchnorm", "normalization"),
    ),
    Param(
        "weight_decay",
        Number(0, 1000),
        0.0,
        "Decoupled, as in AdamW.",
        aliases=("wd", "l2", "alpha"),
    ),
    Param(
        "max_norm",
        Number(0, 1_000_000),
        0.0,
        "Limit on the length of each hidden unit's weights; 0 is no limit.",
        applies=_has_layers,
        needs=("hidden_sizes",),
    ),
    Param(
        "label_smoothing",
        SHARE,
        0.0,
        "Share of each target spread over all classes.",
        task="classification",
    ),
    Param(
        "class_weight",
        Word(("none", "balanced")),
        Derived("`balanced` where the metric is balanced accuracy, else `none`"),
        "`balanced` gives each class the same total weight in the loss.",
        task="classification",
    ),
    Param(
        "calibration",
        Word(("rates", "temperature")),
        "temperature",
        "How probabilities are fitted to the validation part. `temperature` sets their sharpness. "
        "`rates` also shifts each class to its real rate, whatever `class_weight` did.",
        task="classification",
        usual="`rates`; `temperature` for five or more classes of about equal size, with no folds",
    ),
    Param(
        "target_scaling",
        Word(("standard", "log")),
        Derived("`log` for a target with a long upper tail, such as prices, else `standard`"),
        "Regression learns the target, or its logarithm, at mean 0 and deviation 1. "
        "Predictions are in the target's own units either way.",
        task="regression",
    ),
    Param(
        "batch_size",
        Number(1, 100_000_000, whole=True),
        128,
        "The last batch of an epoch may be smaller: no example is left out.",
        aliases=("batch", "bs"),
    ),
    Param(
        "epochs",
        Number(1, 100_000, whole=True),
        10,
        "Length of a trial in passes over the data.",
        applies=lambda get: get("steps") is None,
        needs=("steps",),
        aliases=("max_epochs", "num_epochs", "n_epochs", "max_iter"),
    ),
    Param(
        "steps",
        Number(1, 100_000_000, whole=True),
        None,
        "Length of a trial in updates, in place of `epochs`.",
        aliases=("max_steps",),
    ),
    Param("shuffle", Flag(), True, "A new order of examples each epoch."),
    Param(
        "keep",
        Word(("best", "last")),
        "best",
        "The weights at the end of the best epoch, or the last ones.",
    ),
    Param(
        "weight_averaging",
        SHARE,
        0.0,
        "The model is a moving average of the weights at each epoch's end, of which this share "
        "carries over from one epoch to the next; 0 averages nothing.",
        aliases=("ema", "ema_momentum", "swa"),
    ),
    Param(
        "numeric_embedding",
        Number(0, 64, whole=True),
        0,
        "Learned features for each number of a table, beside the number itself. They let the "
        "network bend sharply, as a tree does.",
    ),
    Param(
        "embedding_frequency",
        Number(0, 1000, open_low=True),
        0.3,
        "Deviation of the first frequencies of those features; higher resolves finer detail.",
        applies=lambda get: bool(get("numeric_embedding")),
        needs=("numeric_embedding",),
    ),
    Param(
        "category_embedding",
        Number(0, 256, whole=True),
        0,
        "Learned features in place of the one-hot inputs of each column with 20 values or more.",
    ),
    Param("input_scale", Flag(), False, "A learned scale per input, which mutes useless ones."),
    Param(
        "sparsity",
        Number(0, 1),
        0.0,
        "An L1 penalty on those scales, which pushes the useless ones to 0.",
        applies=lambda get: bool(get("input_scale")),
        needs=("input_scale",),
    ),
    Param(
        "scaling",
        Word(("unit", "standard", "robust", "root", "none")),
        Derived("`unit` for 8-bit images, `standard` for other images, else `robust`"),
        "`unit` divides by 255. `standard` gives each column (for images, all pixels together) "
        "mean 0 and deviation 1 on the training part. `robust` uses the median and quartiles "
        "instead, and clips smoothly at ±3, so that outliers do no harm. "
        "`root` takes the square root of 8-bit pixels, "
        "which brings out faint detail, and centres each one.",
    ),
)
PARAMS = {param.name: param for param in _DECLARED}
