# shellcheck shell=sh
# Runs in the payload image. The node script leaves a unit on the host, which looks its pod and
# container up by fixed names, and reboots once that container has ended. If the names are not
# those of our Job, the node never reboots.
# Arguments: NAMESPACE CONTAINER ANNOTATION_THAT_SKIPS_THIS
script=`command -v upgrade_node.sh` || { echo "The payload image has no upgrade_node.sh." >&2; exit 3; }
looks_up() { grep -Eq "^[^#]*crictl $1 .*$2[ =][\"']?$3[\"']?( |\$)" "$script"; }
looks_up pods --namespace "$1" && looks_up ps --name "$2" && exit 0
{
	echo "The payload would not reboot a node: $script does not look for the container $2 in the namespace $1."
	grep -E 'crictl (pods|ps) ' "$script"
	echo "Use the payload iso or another image. If the script reboots in another way, set the annotation $3=true."
} >&2
exit 3
