package mirror

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// merger merges the server into the structure that the Setting and registries.yaml share.
type merger struct {
	*renderer
	keys keyNames
	// root is edited, and before is a snapshot of it.
	root, before tree
}

// entry says where the images of one origin come from.
type entry struct {
	// endpoints is a list of its own, which keeps the comments and the style of the file's.
	endpoints *yaml.Node
	rules     rewrites
}

func (e entry) urls() (urls []string) {
	for _, endpoint := range e.endpoints.Content {
		urls = append(urls, endpoint.Value)
	}
	return urls
}

func (e entry) String() string {
	var urls []string
	for _, endpoint := range e.urls() {
		urls = append(urls, withoutLogin(endpoint))
	}
	switch {
	case len(urls) == 0:
		return "no endpoint"
	case len(e.rules) == 0:
		return strings.Join(urls, ", ")
	}
	return fmt.Sprintf("%s, rewriting %s", strings.Join(urls, ", "), e.rules)
}

func (g merger) merge() error {
	// Every entry is read first, since RKE2 does not start with a fault in any of them.
	for _, origin := range g.before.mapping(g.keys.mirrors).hostnames() {
		g.entry(origin)
	}
	for _, host := range g.before.mapping(g.keys.configs).hostnames() {
		g.configured(host)
	}
	if g.root.err != nil {
		return g.root.err
	}
	for _, origin := range g.origins() {
		if err := g.mergeOrigin(origin); err != nil {
			return err
		}
	}
	g.configureServer()
	return g.root.err
}

// origins returns the entries to change. The wildcard stands for all registries, so it brings
// along those that it does not reach.
func (g merger) origins() (origins []hostname) {
	add := func(origin hostname) {
		if !slices.Contains(origins, origin) {
			origins = append(origins, origin)
		}
	}
	for _, origin := range g.Origins {
		add(hostname(origin))
	}
	if slices.Contains(origins, wildcard) {
		named := g.before.mapping(g.keys.mirrors).hostnames()
		for _, origin := range HarvesterOrigins() {
			named = append(named, hostname(origin))
		}
		for _, origin := range slices.DeleteFunc(named, g.followsWildcard) {
			add(origin)
		}
	}
	return origins
}

func (g merger) entry(origin hostname) entry {
	written := g.before.mapping(g.keys.mirrors, origin)
	e := entry{endpoints: writtenOut(written.get(g.keys.endpoints, yaml.SequenceNode).Node), rules: rewrites{}}
	for _, endpoint := range e.endpoints.Content {
		if endpoint.Kind != yaml.ScalarNode {
			g.root.fail("line %d: each endpoint of %s must be a URL", endpoint.Line, origin)
		}
	}
	rules := written.mapping(g.keys.rewrites)
	for _, pattern := range rules.hostnames() {
		e.rules[string(pattern)] = rules.scalar(pattern)
	}
	return e
}

// configured reports whether RKE2 has credentials or TLS settings for a host. Harvester gives
// every host of the Setting's configs a set of credentials, if only an empty one.
func (g merger) configured(host hostname) bool {
	configs := g.before.mapping(g.keys.configs)
	auth, tls := configs.mapping(host, g.keys.auth), configs.mapping(host, g.keys.tls)
	return auth.Tag != "" || tls.Tag != "" || g.config.Format == Setting && configs.has(host)
}

// followsWildcard reports whether containerd takes the wildcard's endpoints for an origin. It
// does unless RKE2 writes a hosts.toml for that origin, which needs a mirror or a config.
func (g merger) followsWildcard(origin hostname) bool {
	own := g.entry(origin)
	urls := own.urls()
	onlyItself := len(urls) == 1 && sameEndpoint(urls[0], string(origin)) && len(own.rules) == 0
	return origin != wildcard && (len(urls) == 0 || onlyItself) && !g.configured(origin)
}

func (g merger) mergeOrigin(origin hostname) error {
	own, source := g.entry(origin), origin
	if g.followsWildcard(origin) && len(g.entry(wildcard).urls()) > 0 {
		source = wildcard
	}
	was := g.entry(source)
	now, err := g.withServer(source)
	if err != nil {
		return err
	}
	if source != origin {
		now.endpoints.Content = append(now.endpoints.Content, own.endpoints.Content...)
	}
	if slices.Equal(own.urls(), now.urls()) && maps.Equal(own.rules, now.rules) {
		return nil
	}
	written := g.root.edit(g.keys.mirrors, origin)
	written.set(g.keys.endpoints, now.endpoints)
	if !maps.Equal(own.rules, now.rules) {
		written.remove(g.keys.rewrites)
		for _, pattern := range slices.Sorted(maps.Keys(now.rules)) {
			written.edit(g.keys.rewrites).set(hostname(pattern), text(now.rules[pattern]))
		}
	}
	if source != origin {
		g.changed(`%s: %s (was %s, through "*")`, origin, now, was)
	} else {
		g.changed("%s: %s (was %s)", origin, now, was)
	}
	g.keepWildcardTLS(origin)
	return nil
}

// withServer returns an origin's entry with the server first. One set of rules serves all its
// endpoints, so where they need different prefixes, each gets its own in its URL.
func (g merger) withServer(origin hostname) (entry, error) {
	e, server := g.entry(origin), g.endpoint()
	sitePrefix, onlyPrefix := e.rules.asPrefix()
	switch {
	case len(e.endpoints.Content) == 0:
		if e.rules = (rewrites{}); g.Prefix != "" {
			pattern, replacement := Rewrite(g.Prefix)
			e.rules[pattern] = replacement
		}
	case onlyPrefix && sitePrefix == g.Prefix:
	case onlyPrefix:
		for _, endpoint := range e.endpoints.Content {
			endpoint.Value = underPrefix(endpoint.Value, sitePrefix)
		}
		e.rules, server = nil, underPrefix(server, g.Prefix)
	default:
		if pattern, found := e.rules.firstForHarvester(); found {
			return e, fmt.Errorf("the rewrite rule %q of %s would also apply to %s, which does not have the rewritten names; "+
				"push the release to the registry that %[2]s uses now, under those names, or mirror only other origins", pattern, origin, server)
		}
		g.warn("The rewrite rules of %s also apply to this server. They spare Harvester's images, but it cannot serve others that they match: %s.", origin, e.rules)
		server = underPrefix(server, g.Prefix)
	}
	isServer := func(endpoint *yaml.Node) bool { return sameEndpoint(endpoint.Value, server) }
	first := text(server)
	if at := slices.IndexFunc(e.endpoints.Content, isServer); at >= 0 {
		first = e.endpoints.Content[at]
	}
	e.endpoints.Content = slices.Insert(slices.DeleteFunc(e.endpoints.Content, isServer), 0, first)
	return e, nil
}

// keepWildcardTLS gives an origin the TLS settings that it had through the wildcard's config.
// RKE2 drops those where there is a wildcard among the mirrors too.
func (g merger) keepWildcardTLS(origin hostname) {
	tls := g.before.mapping(g.keys.configs, hostname(wildcard), g.keys.tls)
	if len(tls.Content) == 0 || g.before.mapping(g.keys.mirrors).has(hostname(wildcard)) {
		return
	}
	if origin == wildcard {
		g.warn(`With a mirror for "*", RKE2 no longer applies the TLS settings of "*"; give each registry that needs them its own.`)
	} else if g.followsWildcard(origin) {
		g.root.edit(g.keys.configs, origin).set(g.keys.tls, writtenOut(tls.Node))
		g.changed(`%s: gets a copy of the TLS settings of "*", which its new entry would hide`, origin)
	}
}

func (g merger) configureServer() {
	if g.Username != "" {
		g.configure(g.keys.auth, g.keys.username, text(g.Username))
		g.configure(g.keys.auth, g.keys.password, text(g.Password))
	}
	if g.InsecureSkipVerify {
		g.configure(g.keys.tls, g.keys.skipVerify, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: "true"})
	}
	if g.NodeCAFile != "" && g.config.Format == RegistriesYAML {
		g.configure(g.keys.tls, "ca_file", text(g.NodeCAFile))
	}
}

// configure sets one field of the server's config.
func (g merger) configure(section, name field, value *yaml.Node) {
	path := []key{g.keys.configs, hostname(g.server.Host), section}
	old := g.before.mapping(path...).scalar(name)
	if old == value.Value {
		return
	}
	g.root.edit(path...).set(name, value)
	if old == "" {
		g.changed("%s: %s is set", g.server.Host, name)
	} else {
		g.changed("%s: %s is replaced", g.server.Host, name)
	}
}
