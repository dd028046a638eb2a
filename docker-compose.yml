# An MLflow server on PostgreSQL, at http://localhost:5050. See docs/server.md.
name: mnist-exp

x-product: &product
  image: mnist-exp:local
  pull_policy: never
  init: true
  # Not root. To own what a sweep writes into the checkout, set this to `id -u`:`id -g`.
  user: ${MNIST_EXP_USER:-1000:1000}

x-built: &built
  image: {condition: service_completed_successfully}

services:
  db:
    image: postgres:17.10
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${MNIST_EXP_DB_PASSWORD:-mlflow}
    volumes:
      - database:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      # Over TCP: while it initialises, PostgreSQL listens on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 3s
      retries: 20

  mlflow:
    # Only the -full image has a PostgreSQL driver.
    image: ghcr.io/mlflow/mlflow:v3.19.0-full
    restart: unless-stopped
    init: true
    command: [mlflow, server, --host, 0.0.0.0, --port, "5050", --workers, "1",
              --artifacts-destination, /mlflow/artifacts]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow:${MNIST_EXP_DB_PASSWORD:-mlflow}@db:5432/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: localhost:*,127.0.0.1:*,mlflow:5050
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
    ports:
      - 127.0.0.1:${MNIST_EXP_PORT:-5050}:5050
    volumes:
      - artifacts:/mlflow/artifacts
    networks: [default, database]
    depends_on:
      db: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5050/health')"]
      interval: 5s
      start_period: 90s
      retries: 5

  # The one service that builds: two builds of one tag can collide.
  image:
    <<: *product
    profiles: [sweep, dask]
    build: .
    pull_policy: build
    command: [--version]

  # docker compose run sweep [ARGUMENTS OF mnist-exp]
  sweep:
    <<: *product
    profiles: [sweep]
    command: [sweep, quickstart]
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5050
      MNIST_EXP_STORE: /store
      MNIST_EXP_CACHE: /store/cache
    volumes:
      - store:/store
      - .:/work
    depends_on:
      <<: *built
      mlflow: {condition: service_healthy}

  # Dask runs any code that it is sent, so it publishes no port.
  scheduler:
    <<: *product
    profiles: [dask]
    entrypoint: [dask]
    command: [scheduler, --port, "8786", --no-dashboard, --dashboard-address, 127.0.0.1:8787]
    depends_on: *built

  worker:
    <<: *product
    profiles: [dask]
    entrypoint: [dask]
    command: [worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard,
              --dashboard-address, 127.0.0.1:0,
              # With one thread, Dask would allow it only one core's share of the memory.
              --memory-limit, "${MNIST_EXP_WORKER_MEMORY:-0}"]
    depends_on:
      <<: *built
      scheduler: {condition: service_started}

networks:
  database: {internal: true}

volumes:
  database:
  artifacts:
  store:
