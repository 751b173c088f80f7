"""Diagnostic results of `doctor`, each with its remedy."""

from bot.strings.formatting import format_duration

TOKEN_OWNER = "it belongs to @{}."
PRIVACY_OFF = "off, so it can read its groups."
PRIVACY_ON = (
    "on, so in a group it sees only commands and replies. Make it an administrator there, or "
    "send /setprivacy to @BotFather, choose Disable, and add it to the group again."
)
CLOCK_OK = "no difference from Telegram's was found."
NO_ADMINS = "none yet; open the link that `soundalike run` prints."
WORKER_ADDRESS = " The worker's address is {0.host}:{0.port}."
GPU_DISABLED = " This computer has an {}, but SOUNDALIKE_DEVICE=cpu keeps it unused."
CPU_BUILD = (
    " This computer has an {}, which goes unused because torch is a CPU-only build. Run "
    "`pip uninstall torch`, then "
    "`pip install torch=={} --index-url https://download.pytorch.org/whl/cu132`."
)
OLD_DRIVER = " This computer has an {}, which torch cannot use. Update its driver to 580 or newer."
GPU_TOO_OLD = (
    " This computer has an {}, but torch has no build for cards older than the GTX 16 and RTX 20 "
    "series, so no driver or reinstallation will help. The CPU works."
)
GPU_HINT = " That works; if there is an NVIDIA GPU, install its driver and torch's CUDA build."
FREE_DISK_SPACE = "{:.1f} GB free at {}."
MODEL_STATUS = "version {} answers as {}."
ENCODER_STATUS = "the encoder {} works."
KEYWORD_SEARCH_ONLY = "Without it, memories are found by their words alone."
FETCHING_ENCODER = "Fetching the encoder {}, for memory."


def format_clock_skew(skew_seconds: float) -> str:
    direction = "ahead of" if skew_seconds > 0 else "behind"
    return (
        f"it is {format_duration(abs(skew_seconds))} {direction} Telegram's. Have "
        "this computer set its time automatically, and check its time zone."
    )


def format_low_disk_space(stores_versions: bool) -> str:
    reason = "Versions can take gigabytes" if stores_versions else "The history needs room"
    return f" {reason}: free some space, or move the folder and set data_dir."
