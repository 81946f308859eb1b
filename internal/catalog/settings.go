package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"spate/internal/cluster"
	"spate/internal/units"
	"spate/proto/pb"
)

// Settings are the cluster-wide settings, parsed.
type Settings struct {
	KeepVersions int           // how many formerly live versions a release keeps
	Hold         time.Duration // how long a replaced or removed version stays
	UploadTTL    time.Duration // how long an abandoned upload stays

	// Limits on one downloading client, at each server. Zero is no limit.
	ClientRequests    int // a second
	ClientBurst       int
	ClientConnections int

	IDCs map[cluster.IDC]IDCSettings
}

// IDCSettings are one IDC's limits. Zero is no limit.
type IDCSettings struct {
	Uplink units.Rate // what its nodes can send to downloaders together
	Rate   units.Rate // what may enter it
}

var defaults = map[string]string{
	"retain.versions":    "5",
	"retain.hold":        "24h",
	"retain.uploads":     "24h",
	"client.requests":    "50000",
	"client.burst":       "500000",
	"client.connections": "20000",
}

// Settings returns the settings, with defaults for those never set.
func (s *State) Settings() Settings {
	settings := Settings{IDCs: map[cluster.IDC]IDCSettings{}}
	for _, setting := range s.SettingList() {
		_ = settings.set(setting.Key, setting.Value) // checked when it was stored
	}
	return settings
}

// SettingList returns the settings as text, in order of key.
func (s *State) SettingList() (list []*pb.Setting) {
	values := maps.Clone(defaults)
	for setting := range scan(s, key{table: tableSetting}, (*pb.Record).GetSetting) {
		values[setting.Key] = setting.Value
	}
	for _, k := range slices.Sorted(maps.Keys(values)) {
		list = append(list, &pb.Setting{Key: k, Value: values[k]})
	}
	return list
}

// CheckSetting says why key cannot be set to value, if it cannot.
func CheckSetting(key, value string) error {
	return (&Settings{IDCs: map[cluster.IDC]IDCSettings{}}).set(key, value)
}

func (s *Settings) set(key, value string) (err error) {
	switch key {
	case "retain.versions":
		s.KeepVersions, err = parseCount(value)
	case "retain.hold":
		s.Hold, err = units.ParseDuration(value)
	case "retain.uploads":
		s.UploadTTL, err = units.ParseDuration(value)
	case "client.requests":
		s.ClientRequests, err = parseCount(value)
	case "client.burst":
		s.ClientBurst, err = parseCount(value)
	case "client.connections":
		s.ClientConnections, err = parseCount(value)
	default:
		err = s.setIDC(key, value)
	}
	if err != nil {
		return fmt.Errorf("setting %q: %w", key, err)
	}
	return nil
}

func (s *Settings) setIDC(key, value string) (err error) {
	idc, field := SettingIDC(key)
	settings := s.IDCs[idc]
	switch field {
	case "uplink":
		settings.Uplink, err = units.ParseRate(value)
	case "rate":
		settings.Rate, err = units.ParseRate(value)
	default:
		known := strings.Join(slices.Sorted(maps.Keys(defaults)), ", ")
		return fmt.Errorf("unknown key; the keys are %s, idc.NAME.rate and idc.NAME.uplink", known)
	}
	s.IDCs[idc] = settings
	return err
}

// SettingIDC splits a key of the form idc.NAME.FIELD. For any other key it
// returns empty strings.
func SettingIDC(key string) (idc cluster.IDC, field string) {
	rest, ok := strings.CutPrefix(key, "idc.")
	dot := strings.LastIndexByte(rest, '.')
	if !ok || dot < 1 {
		return "", ""
	}
	return cluster.IDC(rest[:dot]), rest[dot+1:]
}

func parseCount(s string) (int, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(s), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number from 0", s)
	}
	return int(n), nil
}
