FROM python:3.11-slim AS build
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/papilla \
    && /opt/papilla/bin/pip install --no-cache-dir --require-hashes -r requirements.lock
COPY . .
RUN /opt/papilla/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
# Fonts for names in the scripts that the package has none for.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-noto-core \
    && rm -r /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home papilla && install -d -o papilla -m 700 /data
COPY --from=build /opt/papilla /opt/papilla
ENV PATH=/opt/papilla/bin:$PATH PAPILLA_DATA_DIR=/data
USER 10001
VOLUME /data
WORKDIR /data
EXPOSE 8000
CMD ["papilla", "serve", "--host", "0.0.0.0", "--port", "8000"]
