FROM python:3.11.13-slim-bookworm
COPY pyproject.toml README.md LICENSE /source/
COPY mnist_exp /source/mnist_exp
COPY sweeps /source/sweeps
RUN pip install --no-cache-dir "/source[dask]" && rm -r /source
# A new volume takes this folder's mode, so any user may keep a store there.
RUN useradd --uid 1000 --create-home sweeper && mkdir --mode 1777 /store
USER 1000
ENV HOME=/tmp
WORKDIR /work
ENTRYPOINT ["mnist-exp"]
