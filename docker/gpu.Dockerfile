# Build in the repository's root: docker build -f docker/gpu.Dockerfile -t tvdeploy-gpu .
# The wheels contain CUDA and cuDNN. The NVIDIA Container Toolkit adds the driver.
FROM python:3.14-slim
RUN --mount=target=/source,rw pip install --no-cache-dir -c /source/constraints.txt "/source[gpu,trt,serve]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
USER nobody
EXPOSE 8000
ENTRYPOINT ["tvdeploy", "serve", "--model", "/model", "--host", "0.0.0.0", "--device", "cuda"]
