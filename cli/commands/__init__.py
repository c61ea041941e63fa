"""A module per subcommand. Each imports its implementation only when it runs."""

# Each subcommand's name, and its function as `module:function`.
COMMAND_FUNCTIONS = {
    "demo": "demo:run_demo",
    "annotate": "annotate:run_annotate",
    "features": "features:run_features",
    "labels": "labels:run_labels",
    "train": "train:run_train",
    "export": "export:run_export",
    "infer": "infer:run_infer",
    "watch": "watch:run_watch",
    "serve": "serve:run_serve",
    "eval": "evaluate:run_eval",
    "bench": "bench:run_bench",
    "doctor": "doctor:run_doctor",
}
