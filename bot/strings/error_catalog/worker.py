"""Templates for worker connection errors."""

TEMPLATES = {
    "worker_unreachable": "The worker cannot be reached; check that it is running.",
    "worker_silent": "The worker did not answer in time; try again.",
    "worker_failed": "The worker failed (HTTP {status}); see its log.",
    "worker_not_started": "The worker did not start.",
    "worker_needs_torch": (
        "A worker needs torch, which is not installed here; install it, or set worker.url to a "
        "worker on another machine."
    ),
    "cannot_listen": "Cannot listen on {host}:{port} ({cause}); change --host or --port.",
    "secret_refused": "The worker refused the secret; give both sides the same worker.secret.",
    "already_training": "A training is already running; try again when it has ended.",
    "training_died": (
        "The training process died. If the log shows no error, the system ended it, most likely "
        "for lack of memory."
    ),
}
