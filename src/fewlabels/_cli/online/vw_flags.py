"""What to type in place of the flags of Vowpal Wabbit that ``learn`` lacks."""

from collections.abc import Sequence

_NEAREST = {
    "-d --data": "give the file itself, as in: fewlabels learn FILE",
    "-f --final_regressor": "use --save",
    "-i --initial_regressor": "use --load",
    "-p": "use --predictions",
    "-r --raw_predictions --link": "use --predictions, with --scores for raw scores",
    "-l --learning_rate": "use --learning-rate",
    "--loss_function": "use --loss",
    "--quantile_tau": "use --quantile",
    "--power_t --initial_t --decay_learning_rate": "use --rule plain with --decay",
    "--sgd --invariant": "use --rule plain",
    "--adaptive --normalized --ftrl --coin --pistol --bfgs": "use the default, --rule adaptive",
    "--binary --oaa --ect --log_multi --probabilities": "use --loss logistic, for any classes",
    "--bit_precision": "use -b",
    "--testonly": "use -t",
    "--readable_model --invert_hash -a --audit": "use --readable-model",
    "--cubic --interactions --lrq --nn": "use -q, which multiplies two namespaces",
    "--skips --affix --spelling": "use --ngram",
    "--active --simulation --mellowness": "use --label-rate, or fewlabels sift",
    "--random_seed": "use --seed",
    "--quiet -P --progress": "progress goes to standard error, and --json is for scripts",
    "-c --cache --cache_file -k --kill_cache --holdout_off": "--passes needs no cache or holdout",
    "--compressed": "a gzipped file is recognised without it",
    "--save_resume": "--save always stores enough to go on from",
    "--noconstant": "in Python, give fit_intercept=False",
    "--min_prediction --max_prediction": "predictions are never clipped",
    "--cb --cb_adf --cb_explore --cb_explore_adf --csoaa --csoaa_ldf --wap_ldf --multilabel_oaa": (
        "only amounts and classes are learned, and for classes use --loss logistic"
    ),
}


def nearest_flag(arguments: Sequence[str]) -> str | None:
    """The message for a ``learn`` command that could not be parsed, if it has such a flag."""
    remedies = {flag: remedy for flags, remedy in _NEAREST.items() for flag in flags.split()}
    flags = [word.partition("=")[0] for word in arguments] if "learn" in arguments[:1] else []
    said = [f"{flag} is Vowpal Wabbit's: {remedies[flag]}." for flag in flags if flag in remedies]
    return " ".join(said) or None
