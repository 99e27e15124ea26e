# Serves the project or the saved calibrator that is mounted at /project. See docs/serving.md.
FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir /source && rm -r /source \
    && useradd --create-home calibrant && install -d -o calibrant /models

USER calibrant
ENV CALIBRANT_PROJECT=/project HF_HOME=/models
VOLUME /models
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["calibrant", "serve", "--host", "0.0.0.0", "--port", "8000"]
