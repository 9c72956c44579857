# The prediction server. `opship images build` makes its context.
# BASE and the TensorFlow version are those of the tasks image, so that a library built there loads here.
ARG BASE=docker.io/library/python:3.11-slim-bookworm
FROM ${BASE}
USER root
ENV PATH=/opt/opship/venv/bin:$PATH PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/opship/venv \
 && echo /opt/opship/source > "$(python -c 'import site; print(site.getsitepackages()[0])')/opship.pth"

# Nothing is compiled here, so TensorFlow's headers can go.
COPY tensorflow.txt /opt/opship/
RUN pip install --requirement /opt/opship/tensorflow.txt \
 && rm -r /opt/opship/venv/lib/python*/site-packages/tensorflow/include
# --gpu
COPY requirements.txt /opt/opship/
RUN pip install --requirement /opt/opship/requirements.txt

COPY opship /opt/opship/source/opship
RUN python -m compileall -q /opt/opship/source \
 && useradd --uid 10001 --create-home opship
# For deployment files that name TF Serving's command. Under that name --port is the gRPC port, as it is there.
RUN printf '%s\n' '#!/bin/bash' \
      'exec /opt/opship/venv/bin/python -m opship.images.serving --host=0.0.0.0 "${@/#--port=/--grpc-port=}"' \
      > /usr/bin/tensorflow_model_server \
 && chmod +x /usr/bin/tensorflow_model_server
USER 10001
EXPOSE 8080 8500 8501
ENTRYPOINT ["python", "-m", "opship.images.serving", "--host", "0.0.0.0"]
