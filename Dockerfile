# Serves the project or the saved calibrator that is mounted at /project. See docs/serving.md.
FROM python:3.12-slim

COPY . /source
# The light install. Only the modules that the server imports are compiled, which saves 130 MB.
RUN export PIP_NO_CACHE_DIR=1 && pip install 'pip>=25.1' \
    && pip install --no-compile --group /source/pyproject.toml:serve \
    && pip install --no-deps /source && rm -r /source \
    && python -c 'import calibrant.cli.serve' \
    && useradd --create-home calibrant && install -d -o calibrant /models

USER calibrant
ENV CALIBRANT_PROJECT=/project HF_HOME=/models
VOLUME /models
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["calibrant", "serve", "--host", "0.0.0.0", "--port", "8000"]
