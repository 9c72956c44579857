# PyPI has no nvcc for CUDA 12.
COPY --from=docker.io/mambaorg/micromamba:2 /bin/micromamba /usr/bin/
RUN micromamba create --yes --quiet --prefix /opt/cuda --channel conda-forge \
      cuda-nvcc-impl=12.9.86 cuda-cudart-dev cuda-cudart-static \
 && micromamba clean --yes --quiet --force-pkgs-dirs
ENV CUDACXX=/opt/cuda/bin/nvcc
