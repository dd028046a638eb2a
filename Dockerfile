FROM python:3.11.13-slim-bookworm
COPY pyproject.toml README.md LICENSE /source/
COPY mnist_exp /source/mnist_exp
COPY sweeps /source/sweeps
RUN pip install --no-cache-dir "/source[dask]" && rm -r /source
WORKDIR /work
ENTRYPOINT ["mnist-exp"]
