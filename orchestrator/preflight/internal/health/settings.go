package health

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// Setting returns the value of one of Harvester's Settings, which is empty if the Setting does not exist.
func (c *Checker) Setting(ctx context.Context, name string) (string, error) {
	if value, read := c.settings[name]; read {
		return value, nil
	}
	setting, err := harvester.Settings.FindStrict(ctx, c.reader, name)
	if err != nil {
		return "", err
	}
	c.settings[name] = setting.Effective()
	return c.settings[name], nil
}

// decodeSetting reads a Setting that holds JSON. An empty one gives the zero T.
func decodeSetting[T any](ctx context.Context, c *Checker, name string) (T, error) {
	var value T
	text, err := c.Setting(ctx, name)
	// The decoder's error is left out because it can quote the value, and backup-target holds credentials.
	if text != "" && json.Unmarshal([]byte(text), &value) != nil {
		err = fmt.Errorf("the Setting %s does not hold the JSON that Harvester expects", name)
	}
	return value, err
}

// release is a version of Harvester. One that is unknown or a development build counts as the newest.
type release string

func (c *Checker) release(ctx context.Context) (release, error) {
	version, err := c.Setting(ctx, "server-version")
	return release(version), err
}

// before reports whether the release is older than the version and its release candidates.
func (r release) before(version string) bool {
	final, _, _ := strings.Cut(string(r), "-")
	return r != "" && !metadata.IsDevVersion(string(r)) && metadata.CompareVersions(final, version) < 0
}

// within reports whether the release is first, or lies between first and end.
func (r release) within(first, end string) bool { return !r.before(first) && r.before(end) }
