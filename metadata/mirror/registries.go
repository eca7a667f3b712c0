package mirror

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// keyNames holds the keys of a registry configuration. The Setting and registries.yaml have the
// same structure, but spell the keys differently.
type keyNames struct {
	mirrors, endpoints, rewrites, configs, auths, auth, username, password, token, tls, skipVerify field
}

var (
	settingKeys = keyNames{"Mirrors", "Endpoints", "Rewrites", "Configs", "Auths", "Auth", "Username", "Password", "IdentityToken", "TLS", "InsecureSkipVerify"}
	fileKeys    = keyNames{"mirrors", "endpoint", "rewrite", "configs", "auths", "auth", "username", "password", "identity_token", "tls", "insecure_skip_verify"}
)

func (r *renderer) registriesYAML(existing string) (string, error) {
	root, err := parse(existing)
	if err != nil {
		return "", err
	}
	before := root.snapshot()
	if before.scalar(field("kind")) == "Setting" || before.has(settingKeys.mirrors) || before.has(settingKeys.configs) {
		return "", fmt.Errorf("%w: it is a Setting, not a registries.yaml, whose keys are in lower case", ErrOtherFormat)
	}
	g := merger{r, fileKeys, root, before}
	if err := g.checkIsConfiguration(); err != nil {
		return "", err
	}
	if root.Line == 0 {
		root.HeadComment = comments(existing)
	}
	if err := g.merge(); err != nil {
		return "", err
	}
	if strings.TrimSpace(existing) == "" {
		r.warn("This replaces any mirrors and credentials that a node's file has now; merge with that file to keep them.")
	}
	r.warn("RKE2 reads /etc/rancher/rke2/registries.yaml when it starts. On Harvester, use the Setting instead, which Rancher rolls out to that file.")
	return root.encode()
}

// comments returns the comments of a file that holds nothing else, which the parser drops.
func comments(source string) string {
	lines := slices.DeleteFunc(strings.Split(source, "\n"), func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), "#") })
	return strings.Join(lines, "\n")
}

// checkIsConfiguration refuses a mapping that is something else, such as an error message with
// a colon in it, and one whose mirrors the nodes would not read as they are meant.
func (g merger) checkIsConfiguration() error {
	sections := []field{g.keys.mirrors, g.keys.configs, g.keys.auths}
	strays := g.before.keysOtherThan(sections...)
	if len(strays) > 0 && len(strays) == len(g.before.Content)/2 {
		return fmt.Errorf("it is not a registry configuration: it starts with %.80q, and has neither %s nor %s; check the command that wrote it",
			strays[0].Value, g.keys.mirrors, g.keys.configs)
	}
	for _, stray := range strays {
		if !g.root.definesAnchor(stray.Value) {
			g.warn("The nodes ignore the key %.80q, which is kept; check its spelling and indentation.", stray.Value)
		}
	}
	mirrors := g.before.mapping(g.keys.mirrors)
	for _, origin := range mirrors.hostnames() {
		written := mirrors.mapping(origin)
		strays := written.keysOtherThan(g.keys.endpoints, g.keys.rewrites)
		if len(strays) > 0 && !written.has(g.keys.endpoints) {
			return fmt.Errorf("line %d: the entry of %s has %.80q where %s belongs, so the nodes ignore it; correct its spelling or indentation",
				strays[0].Line, origin, strays[0].Value, g.keys.endpoints)
		}
		for _, stray := range strays {
			g.warn("The nodes ignore the key %.80q of %s, which is kept; check its spelling and indentation.", stray.Value, origin)
		}
	}
	return g.root.err
}

func (t tree) keysOtherThan(known ...field) (others []*yaml.Node) {
	for name := range pairs(t.Node) {
		if !slices.ContainsFunc(known, func(f field) bool { return f.matches(name.Value, t.anyCase) }) {
			others = append(others, name)
		}
	}
	return others
}

// definesAnchor reports whether a key holds an anchor, which is a reason for it to be there.
func (t tree) definesAnchor(name string) (found bool) {
	if at := t.find(hostname(name)); at > 0 {
		walk(t.Content[at], func(node *yaml.Node) { found = found || node.Anchor != "" })
	}
	return found
}
