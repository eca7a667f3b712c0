package main

import (
	"errors"
	"io/fs"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/fetch"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
)

// advice returns the next step for a library's error, in terms of this program's flags and verbs.
func advice(err error) string {
	_, badVersionFile := errors.AsType[*fetch.VersionFileError](err)
	_, checksumConflict := errors.AsType[*fetch.ConflictError](err)
	switch {
	case errors.Is(err, planclient.ErrNoPlan):
		return "create one with `upgrade-manager start`"
	case errors.Is(err, planclient.ErrNotResumable):
		return "after any other failure, repair the cause that `upgrade-manager status` shows and start a new plan"
	case errors.Is(err, planclient.ErrHalted):
		return "repair the cause and run `upgrade-manager resume`, or see what giving up leaves with --force --dry-run"
	case errors.Is(err, planclient.ErrUnsafeToAbort):
		return "let it finish; `upgrade-manager pause NODE...` holds the nodes that have not started"
	case badVersionFile && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)):
		return "give a version.yaml or the URL of an ISO"
	case badVersionFile:
		return "the cluster needs an ISO at a URL, which `isotool serve` can give it"
	case checksumConflict:
		return "then correct --sha512 or the version.yaml"
	case errors.Is(err, stage.ErrUnknownFrom):
		return "name it with --from, or give --from all-previous"
	case errors.Is(err, stage.ErrNoHarvester):
		return "check --kubeconfig and --context"
	case errors.Is(err, stage.ErrUpgraded):
		return "once the upgrade is done, `upgrade-manager cleanup` releases the pins"
	case errors.Is(err, stage.ErrNotEligible):
		return "--force stages it all the same"
	}
	return ""
}

// markRefusal gives exit code 3 to a request that the plan's state does not allow.
func markRefusal(err error) error {
	for _, refusal := range []error{planclient.ErrNotResumable, planclient.ErrEnded, planclient.ErrNodeStarted, planclient.ErrHalted, planclient.ErrUnsafeToAbort} {
		if errors.Is(err, refusal) {
			return cli.AnswerNo(err)
		}
	}
	return err
}
