"""Templates for training, base models and versions."""

TEMPLATES = {
    "no_version": (
        "Nothing is trained yet: run `soundalike train EXPORT`, or as an admin send the bot an "
        "export with the caption /retrain."
    ),
    "no_history": (
        "An export is missing: there is no chat to train on. Run `soundalike train EXPORT` with "
        "an exported chat's file, or as an admin send the bot one with the caption /retrain."
    ),
    "version_damaged": "Version {version} is missing or damaged; train again.",
    "version_in_use": (
        "Erasing is not finished: {path} cannot be deleted, probably because a program has it "
        "open. Close that program, or wait for the training to end, and ask again."
    ),
    "version_too_new": "Version {version} is from a newer soundalike; upgrade to use it.",
    "base_missing": "Version {version} needs its base, {base}, which cannot be fetched: {cause}.",
    "wrote_nothing": "This model wrote nothing that could be sent; train it for longer.",
    "recipe_not_exported": "A {recipe} version has no form that other programs could read.",
    "export_in_the_way": "{path} is not an empty folder; name a new one.",
    "export_failed": "The version could not be exported: {cause}.",
    "export_is_remote": (
        "It is on the worker's machine; run `python -m lm.model.export {path} DIR` there."
    ),
    "exported": "Version {version} is in {path}. It is as private as the chat that it learnt from.",
    "child_died": "It was stopped midway (status {status}), perhaps for lack of memory.",
    "in_turn": "{first} {rest}",
    # Errors that prevent a training run from starting or completing
    "snapshot_line": (
        'Line {number} is not {{"sender": text, "text": text, "time": ISO time or null}}.'
    ),
    "too_few_messages": (
        "Imitating someone takes {needed} of their messages, and nobody here has more than "
        "{most}; import a longer chat."
    ),
    "too_few_of_theirs": (
        "Imitating someone takes {needed} of their messages, and that person has {most}; import a "
        "longer chat."
    ),
    "nothing_to_update": "There is no version to update yet; train one first.",
    "nothing_new": (
        "Version {version} has learnt all of this history; import a newer export, or train afresh."
    ),
    "no_such_recipe": "There is no recipe {recipe}; choose from {known}.",
    "recipe_starts_afresh": "{recipe} always starts from scratch; drop --from and --update.",
    "recipe_not_updated": "A {recipe} version cannot be updated; train afresh.",
    "recipe_needs_words": "This recipe needs words that come up again; import a longer chat.",
    "training_failed": "Training failed, and nothing has changed: {cause}.",
    "training_out_of_memory": (
        "The GPU ran out of memory; close what else uses it, or train from scratch."
    ),
    # Progress stages
    "choosing_base": "Choosing a base",
    "downloading_base": "Downloading {base}, {megabytes:,.0f} MB, once only",
    "loading_base": "Loading the base",
    "learning_vocabulary": "Learning the vocabulary",
    "counting_phrases": "Counting the phrases",
    "training": "Training",
    "writing_report": "Writing the report",
    # Notes on the initial weights of a training run
    "scratch_as_asked": "Starting from scratch, as asked.",
    "base_as_asked": "Starting from {base}, as asked.",
    "recipe_as_asked": "The {recipe} recipe, as asked.",
    "going_on": "Going on from version {version}.",
    "scratch_chosen": "Starting from scratch.",
    "base_chosen": "Starting from {base}, the largest base that suits this chat and this computer.",
    "base_kept": "Starting from {base}, as the active version did; --from picks another base.",
    "no_base_configured": "No base is configured.",
    "base_passed_over": "Not {bases}: {cause}.",
    "cannot_start": "Training cannot start from {base}: {cause}.",
    "cannot_keep_base": (
        "Training cannot start from {base}, the base of the active version: {cause}. Nothing has "
        "changed. To accept a weaker model, name a smaller base or scratch with --from."
    ),
    # Values for the `cause` placeholder of the templates above
    "base_architecture": (
        "its architecture is {family}, and only Llama, Qwen2 and Qwen3 models can be used"
    ),
    "base_options": "it uses {options}, which soundalike does not have",
    "base_lacks_file": "it has no {file}",
    "base_unreadable": "its files cannot be read ({cause})",
    "base_changed": "its files have changed",
    "base_misnamed": "it is neither a folder nor a model's id on Hugging Face",
    "base_gated": "Hugging Face wants its licence accepted, and HF_TOKEN set",
    "base_unknown": "there is no such folder, and no such model on Hugging Face",
    "base_refused": "Hugging Face refused it (HTTP {status})",
    "base_not_stored": "it cannot be stored ({cause})",
    "base_offline": "there is no connection to Hugging Face",  # only in stored reports
    "hub_unreachable": "there is no connection to Hugging Face ({cause})",
    "hub_offline_mode": "there is no connection to Hugging Face, because HF_HUB_OFFLINE is set",
    "download_failed": "its download failed ({cause})",
    "download_corrupt": "{file} arrived damaged twice",
    "download_too_big": "it needs {needed:.1f} GB of free disk space, and there are {free:.1f} GB",
    "base_memory": "it needs {gigabytes:.1f} GB of free memory",
    "base_too_slow": "this computer is too slow to answer with it within {seconds:g} seconds",
    "base_too_little_time": "there is too little time for it",  # only in stored reports
    "base_language": "it does not know this chat's language",
    "base_worse_than_scratch": "a model from scratch should learn this chat better",
}
