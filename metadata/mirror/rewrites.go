package mirror

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// rewrites maps patterns to replacements. RKE2 applies an entry's rules to each of its endpoints,
// and takes any one of those that match.
type rewrites map[string]string

var (
	catchAllPattern   = regexp.MustCompile(`^\^?\(\.[*+]\)\$?$`)
	prefixReplacement = regexp.MustCompile(`^(?:([^$]+)/)?\$(?:1|\{1\})$`)
)

// harvesterProjects are the first parts of the paths of Harvester's images.
var harvesterProjects = []string{
	"bci", "descheduler", "fluent", "k8snetworkplumbingwg", "kube-logging", "kube-vip", "kubeovn",
	"library", "longhornio", "rancher", "sig-storage", "suse",
}

// asPrefix returns what the rules put before every name, if that is all that they do.
func (rules rewrites) asPrefix() (prefix string, ok bool) {
	for pattern, replacement := range rules {
		match := prefixReplacement.FindStringSubmatch(replacement)
		if len(rules) > 1 || match == nil || !catchAllPattern.MatchString(pattern) {
			return "", false
		}
		prefix = match[1]
	}
	return prefix, true
}

// firstForHarvester returns a pattern that may match one of Harvester's images. Only a pattern
// that starts with the name of another project is taken not to.
func (rules rewrites) firstForHarvester() (pattern string, found bool) {
	for _, pattern := range slices.Sorted(maps.Keys(rules)) {
		compiled, err := regexp.Compile(strings.TrimPrefix(pattern, "^"))
		if err != nil {
			continue // containerd skips such a rule.
		}
		start, _ := compiled.LiteralPrefix()
		project, _, whole := strings.Cut(start, "/")
		if !whole || slices.ContainsFunc(harvesterProjects, func(ours string) bool { return strings.HasSuffix(ours, project) }) {
			return pattern, true
		}
	}
	return "", false
}

func (rules rewrites) String() string {
	var each []string
	for _, pattern := range slices.Sorted(maps.Keys(rules)) {
		each = append(each, fmt.Sprintf("%q to %q", pattern, rules[pattern]))
	}
	return strings.Join(each, ", ")
}
