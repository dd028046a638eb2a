# Opens the server to other machines, with MLflow's authentication on. See docs/server.md.
services:
  db:
    environment:
      POSTGRES_PASSWORD: ${MNIST_EXP_DB_PASSWORD:?set it in .env, see docs/server.md}

  mlflow:
    # MLflow matches host names by case, and browsers send lower case.
    command: [sh, -c, 'export MLFLOW_SERVER_ALLOWED_HOSTS="$$(echo "$$MLFLOW_SERVER_ALLOWED_HOSTS" | tr A-Z a-z)"
                MLFLOW_SERVER_CORS_ALLOWED_ORIGINS="$$(echo "$$MLFLOW_SERVER_CORS_ALLOWED_ORIGINS" | tr A-Z a-z)";
                echo "$$AUTH_CONFIG" > "$$MLFLOW_AUTH_CONFIG_PATH"; exec "$$@"', sh,
              mlflow, server, --host, 0.0.0.0, --port, "5050", --workers, "1",
              --artifacts-destination, /mlflow/artifacts, --app-name, basic-auth]
    # MLflow keeps its users in basic_auth.db in the working folder.
    working_dir: /mlflow/users
    environment:
      MLFLOW_AUTH_CONFIG_PATH: auth.ini
      # MLflow's defaults, and a cache: else every request hashes the password, which is slow by
      # design. With one worker, a changed password or a deleted user still counts at once.
      AUTH_CONFIG: |
        [mlflow]
        default_permission = READ
        database_uri = sqlite:///basic_auth.db
        admin_username = admin
        auth_cache_ttl_seconds = 60
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MNIST_EXP_ADMIN_PASSWORD:?set 12 or more characters in .env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MNIST_EXP_SECRET_KEY:?set a long random text in .env}
      MLFLOW_SERVER_ALLOWED_HOSTS: localhost:*,127.0.0.1:*,mlflow:5050,${MNIST_EXP_HOST:?set the server's host name in .env},${MNIST_EXP_HOST}:*
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: http://${MNIST_EXP_HOST}:${MNIST_EXP_PORT:-5050},https://${MNIST_EXP_HOST}
    ports: !override
      - ${MNIST_EXP_PORT:-5050}:5050
    volumes:
      - users:/mlflow/users

  sweep:
    environment:
      MLFLOW_TRACKING_USERNAME:
      MLFLOW_TRACKING_PASSWORD:

volumes:
  users:
