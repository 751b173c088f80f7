# The keys of config.yaml, which is read from the current directory, or from --config.
# Only `soundalike run` needs it, for the token that `soundalike init` writes. These are the defaults.

telegram:
  # From @BotFather in Telegram. SOUNDALIKE_TOKEN overrides it.
  token:
  # The base URL of the Bot API, also for file downloads. Change it for a self-hosted server.
  api_url: https://api.telegram.org
  # Keeps sending within Telegram's rate limits. Turn it off only for a test server.
  rate_limits: true

# The Telegram user ids of all admins, such as [123456789]. While it is empty, the admin is
# whoever opened the one-time link that `soundalike run` prints.
admins: []

# History and models. A relative path is resolved against this file's directory. --data-dir and
# SOUNDALIKE_DATA_DIR override it. The default is ~/.local/share/soundalike on Linux,
# ~/Library/Application Support/soundalike on macOS and %LOCALAPPDATA%\soundalike on Windows.
data_dir:

replies:
  # The time budget of a reply, after which no further message is started. Training picks a base
  # whose typical reply fits in it. At 10 or more, a CPU gets twice that for a base of up to 2.5B.
  seconds: 10
  # The sampling temperature: higher is more varied, and 0 always takes the most probable token.
  # If empty, it depends on the model: see docs/replies.md.
  temperature:
  # Drops tokens with probability < min_p * the highest. If empty, it depends on the model.
  min_p:
  # The maximum length of a message. One also ends at the model's context length, prompt included.
  max_tokens: 96
  # How many candidates are sampled for each message, 1 to 8. Fewer is faster, and replies are worse.
  candidates: 8
  # The maximum number of messages in a reply, 1 to 10. The person's habit decides below that.
  most_messages: 4
  # In Telegram, the bot answers once the sender has paused for this long.
  wait_seconds: 2
  # Shows "typing" for up to 3 seconds between the messages of a burst or a scene.
  typing_pauses: true
  # After joining in unasked (/chime), it does not do so again in that group for this long.
  chime_rest_minutes: 5
  # The time zone of the date and time that personas see, such as Europe/Lisbon. If empty, it is
  # this computer's.
  time_zone:

# How much of each chat, or forum topic, is kept as context.
recent:
  messages: 200
  days: 30

training:
  # The default time limit of `train` and /retrain.
  minutes: 10
  # How many new messages /learn must have kept in a group before the bot trains by itself.
  new_messages: 200
  # The pretrained models that `--from auto` may start from: ids on Hugging Face, or directories.
  # With [] it always trains from scratch, and downloads nothing.
  bases:
    - HuggingFaceTB/SmolLM2-135M
    - HuggingFaceTB/SmolLM2-360M
    - HuggingFaceTB/SmolLM2-1.7B
    - Qwen/Qwen3-0.6B-Base
    - Qwen/Qwen3-1.7B-Base
    - Qwen/Qwen3-4B-Base
    - Qwen/Qwen3-8B-Base

memory:
  # Whether prompts include memories, told facts, profiles and excerpts of the history.
  enabled: true
  # The embedding model for retrieval. auto picks a small one for the chat's language, and none uses
  # keywords alone. Anything else is a sentence-transformers model: a Hugging Face id, or a directory.
  encoder: auto

privacy:
  # Words and phrases to keep out of training and replies, such as ["Elm Street"].
  # They are stored with the data: `soundalike terms` lists them, and `terms remove` removes one.
  terms: []

worker:
  # Where `soundalike worker` is listening. If empty, each command starts its own.
  url:
  # Needed with `url`, and by `soundalike worker`. SOUNDALIKE_WORKER_SECRET overrides it.
  secret:
