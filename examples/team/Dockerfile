# The image for compose.yaml. It has never been built. Add the toolchains that your projects' tests need.
FROM python:3.13-slim-trixie
RUN apt-get update && apt-get install --yes --no-install-recommends bubblewrap git && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /rebut/
COPY src /rebut/src
RUN pip install --no-cache-dir '/rebut[team]' && useradd --create-home rebut
USER rebut
RUN mkdir /home/rebut/.cache
ENTRYPOINT ["rebut"]
