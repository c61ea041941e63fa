# Build in the repository's root: docker build -f docker/cpu.Dockerfile -t tvdeploy .
FROM python:3.14-slim
RUN --mount=target=/source,rw pip install --no-cache-dir -c /source/constraints.txt "/source[cpu,serve]"
USER nobody
EXPOSE 8000
ENTRYPOINT ["tvdeploy", "serve", "--model", "/model", "--host", "0.0.0.0"]
