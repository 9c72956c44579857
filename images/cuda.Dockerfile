# CUDA's libraries. The driver is the machine's, and Vertex AI and Kubernetes mount it here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY cuda.txt /opt/opship/
RUN pip install --requirement /opt/opship/cuda.txt
