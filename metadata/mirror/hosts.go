package mirror

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// hostTable matches the header of a host's table or of one below it, and captures the host.
var hostTable = regexp.MustCompile(`^\s*\[\s*host\s*\.\s*["']([^"']*)["']`)

// otherTable matches the header of any other table, but no line of an array of strings.
var otherTable = regexp.MustCompile(`^\s*\[\s*\w`)

// hostKeys are the keys of a host's table, in the order in which they are written. At the top of
// the file they describe the registry itself. Only RKE2's containerd knows "rewrite".
var hostKeys = []string{"capabilities", "override_path", "ca", "client", "skip_verify", "dial_timeout", "header", "rewrite"}

// table is a TOML table, whose keys may be those of any containerd version.
type table = map[string]any

// hostsFile is a hosts.toml that is parted into the server's table and the rest.
type hostsFile struct{ ours, rest table }

// hostsTOML edits lines, since containerd tries hosts in the order of the file and a TOML
// encoder would lose that order and the comments.
func (r *renderer) hostsTOML(existing string) (string, error) {
	host := underPrefix(r.endpoint(), r.Prefix)
	before, err := parseHosts(existing, host)
	if err != nil {
		return "", err
	}
	if before.ours["rewrite"] != nil {
		return "", fmt.Errorf("it has rewrite rules for %s, which the release's names would go through; merge with the registries.yaml or the Setting that they come from", host)
	}
	if err := r.adviseWhereToSave(existing, before); err != nil {
		return "", err
	}
	var head, earlier, others strings.Builder
	var order []string
	section := &head
	for line := range strings.Lines(existing) {
		if match := hostTable.FindStringSubmatch(line); match != nil {
			if section = &others; sameEndpoint(match[1], host) {
				section = &earlier
			}
			order = append(order, match[1])
		} else if section == &earlier && otherTable.MatchString(line) {
			section = &others
		}
		section.WriteString(line)
	}
	ours, entry := r.hostSettings(before.ours), strings.TrimSpace(earlier.String())
	if !reflect.DeepEqual(ours, before.ours) {
		entry = formatHost(host, ours)
	}
	merged := strings.TrimSpace(strings.TrimSpace(head.String())+"\n\n"+entry+"\n\n"+others.String()) + "\n"
	if after, err := parseHosts(merged, host); err != nil || !reflect.DeepEqual(after, hostsFile{ours, before.rest}) {
		return "", errors.New(`its hosts are not in plain [host."URL"] tables; add the mirror to it by hand`)
	}
	if before.ours == nil {
		r.changed("%s is added as the first host", host)
		return merged, nil
	}
	if len(order) > 0 && !sameEndpoint(order[0], host) {
		r.changed("%s moves up to be the first host", host)
	}
	for _, name := range hostKeys {
		if !reflect.DeepEqual(ours[name], before.ours[name]) {
			r.changed("%s: %s changes", host, name)
		}
	}
	return merged, nil
}

func parseHosts(source, host string) (file hostsFile, err error) {
	// containerd ignores the whole file if one value has the wrong type.
	var typed struct {
		Server string
		Host   map[string]struct {
			Capabilities []string
			SkipVerify   bool `toml:"skip_verify"`
			OverridePath bool `toml:"override_path"`
			Header       table
		}
	}
	file.rest = table{}
	if err = toml.Unmarshal([]byte(source), &file.rest); err == nil {
		err = toml.Unmarshal([]byte(source), &typed)
	}
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		return file, fmt.Errorf("%w, or is a damaged hosts.toml: line %d: %w", ErrOtherFormat, line, err)
	} else if err != nil {
		return file, fmt.Errorf("it is a damaged hosts.toml: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(file.rest)) {
		if known := strings.ToLower(name); known != "server" && known != "host" && !slices.Contains(hostKeys, known) {
			return file, fmt.Errorf("it is not a hosts.toml, which has no key %.80q; give a file from containerd's certs.d", name)
		}
	}
	hosts, _ := file.rest["host"].(table)
	for name, settings := range hosts {
		if sameEndpoint(name, host) {
			if file.ours != nil {
				return file, fmt.Errorf("it has two tables for %s; remove one", host)
			}
			file.ours, _ = settings.(table)
			delete(hosts, name)
		}
	}
	if len(hosts) == 0 {
		delete(file.rest, "host")
	}
	return file, nil
}

// adviseWhereToSave keeps a merged file to its own registry, since its server and its other hosts
// would answer for another registry with the wrong images.
func (r *renderer) adviseWhereToSave(existing string, file hostsFile) error {
	const regenerated = "RKE2 generates those files anew when it starts."
	if strings.TrimSpace(existing) == "" {
		r.warn("Save it as HOST/hosts.toml in containerd's certs.d for each of: %s. It takes the place of a file that is there, or else of the one for all registries; "+
			"merge with that file to keep its hosts. %s", strings.ReplaceAll(strings.Join(r.Origins, ", "), wildcard, "_default"), regenerated)
		return nil
	}
	// The server may be a mirror itself, so it names the registry only if it is a known one.
	server, _ := file.rest["server"].(string)
	candidates := slices.Concat(HarvesterOrigins(), r.namedOrigins)
	at := slices.IndexFunc(candidates, func(origin string) bool { return sameEndpoint(origin, server) })
	if at < 0 {
		r.warn("Save it in place of the merged file, and for no other registry: merge each one's own file. %s", regenerated)
		return nil
	}
	origin := candidates[at]
	if len(r.namedOrigins) > 0 && !slices.Contains(r.namedOrigins, origin) && !slices.Contains(r.namedOrigins, wildcard) {
		return fmt.Errorf("it is the hosts.toml of %s, not of %s; merge each registry's own file", origin, strings.Join(r.namedOrigins, " or "))
	}
	r.warn("Save it as %s/hosts.toml in containerd's certs.d, and for no other registry: merge each one's own file. %s", origin, regenerated)
	return nil
}

// hostSettings returns the server's table. What an earlier one holds stays, unless it is given anew.
func (r *renderer) hostSettings(earlier table) table {
	settings := table{}
	maps.Copy(settings, earlier)
	capabilities, _ := settings["capabilities"].([]any)
	if earlier == nil || len(capabilities) > 0 { // A host without the key has every capability.
		for _, needed := range []any{"pull", "resolve"} {
			if !slices.Contains(capabilities, needed) {
				capabilities = append(slices.Clip(capabilities), needed)
			}
		}
		settings["capabilities"] = capabilities
	}
	if r.Prefix != "" {
		settings["override_path"] = true
	} else {
		delete(settings, "override_path")
	}
	if r.NodeCAFile != "" {
		settings["ca"] = r.NodeCAFile
	}
	if r.InsecureSkipVerify {
		settings["skip_verify"] = true
	}
	if r.Username != "" {
		header := table{}
		earlierHeader, _ := settings["header"].(table)
		maps.Copy(header, earlierHeader)
		maps.DeleteFunc(header, func(name string, _ any) bool { return strings.EqualFold(name, "Authorization") })
		header["Authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(r.Username+":"+r.Password))
		settings["header"] = header
	}
	return settings
}

func formatHost(host string, settings table) string {
	lines := []string{fmt.Sprintf("[host.%q]", host)}
	for _, name := range hostKeys {
		if header, isTable := settings[name].(table); isTable {
			lines = append(lines, fmt.Sprintf("  [host.%q.%s]", host, name))
			for _, name := range slices.Sorted(maps.Keys(header)) {
				lines = append(lines, fmt.Sprintf("    %s = %s", name, formatValue(header[name])))
			}
		} else if settings[name] != nil {
			lines = append(lines, fmt.Sprintf("  %s = %s", name, formatValue(settings[name])))
		}
	}
	return strings.Join(lines, "\n")
}

// formatValue relies on Go's quoting of printable text, which is also TOML's.
func formatValue(value any) string {
	list, isList := value.([]any)
	if !isList {
		return fmt.Sprintf("%#v", value)
	}
	var items []string
	for _, item := range list {
		items = append(items, formatValue(item))
	}
	return "[" + strings.Join(items, ", ") + "]"
}
