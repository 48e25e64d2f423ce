# Stand-ins for the public images, from Debian's packages, for machines that reach no registry. Each has its original's
# user, paths, variables, command and stop signal, as far as the files in deploy/ rely on them.

ARG BASE_IMAGE


FROM ${BASE_IMAGE} AS services
RUN groupadd --system --gid 999 postgres && useradd --system --uid 999 --gid 999 postgres \
    && mkdir -p /etc/postgresql-common/createcluster.d \
    && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/none.conf \
    && apt-get update \
    && apt-get install -y --no-install-recommends haproxy postgresql-17 prometheus promtool


FROM services AS haproxy
USER 99:99
STOPSIGNAL SIGUSR1
CMD ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]


FROM services AS postgres
ENV PGDATA=/var/lib/postgresql/data PATH=$PATH:/usr/lib/postgresql/17/bin
RUN install -d -o postgres -g postgres -m 1777 $PGDATA
COPY start-postgres /usr/local/bin/
VOLUME /var/lib/postgresql/data
STOPSIGNAL SIGINT
CMD ["start-postgres"]


FROM services AS prometheus
RUN install -d -o nobody -g nogroup /prometheus
USER nobody
VOLUME /prometheus
ENTRYPOINT ["/bin/prometheus"]
CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]
