# This image has never been built. From the repository's root:
#   docker build -f deploy/Dockerfile -t soundalike .
# With `--target bot` it has no torch, and needs a worker elsewhere.

FROM python:3.15-slim AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --uid 1000 --home-dir /data --no-create-home soundalike \
    && install -d -o soundalike -g soundalike -m 700 /data
WORKDIR /src
COPY pyproject.toml constraints.txt ./
COPY deploy/without_torch.py deploy/
RUN python deploy/without_torch.py > requirements.txt \
    && pip install --only-binary=:all: -c constraints.txt -r requirements.txt
# The user's home: config.yaml, and the data folder with its bases.
VOLUME /data
ENTRYPOINT ["soundalike"]
CMD ["run"]

FROM base AS bot
COPY . .
RUN pip install --no-deps .
USER soundalike
WORKDIR /data

FROM base AS whole
# Before the source, so that a change to it does not download torch again.
RUN pip install --only-binary=:all: -c constraints.txt torch
COPY . .
RUN pip install --only-binary=:all: -c constraints.txt .
USER soundalike
WORKDIR /data
EXPOSE 8737
