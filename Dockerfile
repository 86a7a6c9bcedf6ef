# One image for every member of a run. The base is any Debian with Python 3.11 or later.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM $BASE_IMAGE

ARG PIP_INDEX_URL
# The default build of torch would bring several gigabytes of GPU libraries. It is taken only if
# this index is set to nothing or does not answer.
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu

COPY pyproject.toml requirements.lock /src/
# nginx guards the SuperLink, and `ss` serves the health checks. A base's own torch is kept.
RUN apt-get update && apt-get install --yes --no-install-recommends nginx iproute2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp edgefed \
    && cd /src && export PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore \
    && if pip show --quiet torch || { [ -n "$TORCH_INDEX_URL" ] && pip install --no-compile \
        --no-deps --index-url "$TORCH_INDEX_URL" --constraint requirements.lock torch; }; \
        then sed -i '/^torch==/d' requirements.lock; fi \
    && python -c "import tomllib; \
print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > needs \
    && pip install --no-compile --constraint requirements.lock --requirement needs

ENV NUMBA_CACHE_DIR=/var/cache/edgefed/numba XDG_CACHE_HOME=/var/cache
COPY . /src/
# A tiny run tries the installation, and leaves bytecode and numba's cache for quick starts. It is
# not on Flower's runtime, which gives up on an app that a busy builder is slow to load.
# numba uses a cache only if it may write there, and a container may run as any user.
RUN export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 \
    && pip install --no-cache-dir --root-user-action ignore --no-deps /src \
    && edgefed run iot --baselines all --out /tmp/run --set network.nodes=2 \
        --set training.rounds=1 --set evaluation.slots=4 --set runtime.slot_deadline_s=3600 \
    && for program in flower-superlink flower-supernode flower-superexec flwr-serverapp \
        flwr-clientapp; do "$program" --help >/dev/null || exit; done \
    && python -c "import edgefed_testbed.deploy.member, edgefed_server.app" \
    && chmod -R a+rwX /var/cache/edgefed && rm -rf /tmp/run

ENV PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1 USER=edgefed
USER 10001:10001
ENTRYPOINT ["edgefed"]
