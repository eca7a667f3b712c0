# shellcheck shell=bash
# Runs in the host's root. It fetches isotool into the pod's memory, checks it and runs it.
# Arguments: POD_ROOT URL SHA256 ARGUMENT...
set -u
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
pod=$1 url=$2 expected=$3
shift 3
program=$pod/bootstrap/program/isotool secret=$pod/bootstrap/secret

# The exit code is one that isotool never has.
fail() {
	echo "$*" | tee "$pod/dev/termination-log"
	exit 100
}

options=(--disable --fail --silent --show-error --globoff --connect-timeout 15 --speed-limit 1 --speed-time 60 --retry 2)
[[ ! -f $secret/ca.pem ]] || options+=(--cacert "$secret/ca.pem")
if [[ -f $secret/curlrc ]]; then
	options+=(--config "$secret/curlrc")
	ISOTOOL_USERNAME=$(<"$secret/username") ISOTOOL_PASSWORD=$(<"$secret/password")
	export ISOTOOL_USERNAME ISOTOOL_PASSWORD
fi

echo "progress: fetching isotool"
cause=$(curl "${options[@]}" --output "$program" "$url" 2>&1) ||
	fail "this node cannot fetch $url (${cause%%$'\n'*}); give the mirror by an address that the nodes reach and trust"
actual=$(sha256sum <"$program")
[[ ${actual%% *} == "$expected" ]] ||
	fail "$url arrived with SHA-256 ${actual%% *}, not $expected, so it was not run; check what lies between this node and the mirror"
chmod 0700 "$program"
# A dynamically linked build may need libraries that this node lacks.
cause=$("$program" --version 2>&1) ||
	fail "$url does not start on this node (${cause%%$'\n'*}); unpack the static one from upgrade-repo-linux-${url##*-}.tar.gz, and give it to isotool serve with --program"
echo "progress: running"
exec "$program" "$@"
