#!/bin/sh
# usage: tools/maven.sh ARGUMENT...
# Runs the provisioned Maven, which keeps what it downloads in the user's own repository.
set -eu
prefix=$("$(dirname "$0")/provision.sh" jvm)
# The machine's certificates may include a company's own, which this JDK does not know.
for store in /etc/ssl/certs/java/cacerts /etc/pki/java/cacerts; do
  [ ! -r $store ] || MAVEN_OPTS="-Djavax.net.ssl.trustStore=$store ${MAVEN_OPTS-}"
done
JAVA_HOME=$prefix/lib/jvm MAVEN_OPTS="${MAVEN_OPTS-} -XX:TieredStopAtLevel=1" exec "$prefix/bin/mvn" --batch-mode --quiet "$@"
