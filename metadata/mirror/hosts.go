package mirror

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// hostTable matches the header of a host's table or of one below it, and captures the host.
var hostTable = regexp.MustCompile(`^\s*\[\s*host\s*\.\s*["']([^"']*)["']`)

// hostsTOML edits lines, since containerd tries hosts in the order of the file and a TOML
// encoder would lose that order and the comments.
func (r *renderer) hostsTOML(existing string) (string, error) {
	if err := validTOML(existing); err != nil {
		return "", err
	}
	host := r.endpoint()
	if r.Prefix != "" {
		host = r.server.JoinPath("v2", r.Prefix).String()
	}
	var head, others, dropped strings.Builder
	section := &head
	for line := range strings.Lines(existing) {
		if match := hostTable.FindStringSubmatch(line); match != nil {
			if section = &others; strings.TrimRight(match[1], "/") == host {
				section = &dropped
			}
		} else if section == &dropped && strings.HasPrefix(strings.TrimSpace(line), "[header") {
			section = &others
		}
		section.WriteString(line)
	}
	entry := r.hostEntry(host)
	if old := strings.TrimSpace(dropped.String()); old != "" && old != entry {
		r.warn("The file's earlier entry for %s was replaced, with any CA or credentials in it.", host)
	}
	merged := strings.TrimSpace(strings.TrimSpace(head.String())+"\n\n"+entry+"\n\n"+others.String()) + "\n"
	if err := validTOML(merged); err != nil {
		return "", errors.New(`its hosts are not in [host."URL"] tables; add the mirror to it by hand`)
	}
	r.warn("Save it as HOST/hosts.toml in containerd's certs.d for each of: %s. RKE2 generates those files anew when it starts.",
		strings.ReplaceAll(strings.Join(r.Origins, ", "), "*", "_default"))
	return merged, nil
}

func (r *renderer) hostEntry(host string) string {
	// Go's quoting of printable text is also TOML's.
	lines := []string{fmt.Sprintf("[host.%q]", host), `  capabilities = ["pull", "resolve"]`}
	if r.Prefix != "" {
		lines = append(lines, "  override_path = true")
	}
	if r.NodeCAFile != "" {
		lines = append(lines, fmt.Sprintf("  ca = %q", r.NodeCAFile))
	}
	if r.InsecureSkipVerify {
		lines = append(lines, "  skip_verify = true")
	}
	if r.Username != "" {
		token := base64.StdEncoding.EncodeToString([]byte(r.Username + ":" + r.Password))
		lines = append(lines, fmt.Sprintf("  [host.%q.header]", host), fmt.Sprintf("    Authorization = %q", "Basic "+token))
	}
	return strings.Join(lines, "\n")
}

func validTOML(document string) error {
	err := toml.Unmarshal([]byte(document), &struct{}{})
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		return fmt.Errorf("%w, or is a damaged hosts.toml: line %d: %w", ErrOtherFormat, line, err)
	}
	return err
}
