ARG BASE
FROM ${BASE}
USER root

COPY certificates/ /usr/local/share/ca-certificates/chalk/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates gcc git jq libc6-dev make procps python-is-python3 python3 python3-pip python3-venv ripgrep \
    && update-ca-certificates \
    && rm -rf /var/lib/apt/lists/*

# Only RAM disks have a hard limit, so the student must own nothing here. Node's image gives its uid a home.
RUN find / -xdev \( -uid 1000 -o -gid 1000 \) -exec chown --no-dereference 0:0 {} +

# Without a name and an address, git refuses to commit.
RUN git config --system user.name student && git config --system user.email student@chalk.invalid

# Node, pip, requests and uv would each use a list of authorities of their own.
ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
