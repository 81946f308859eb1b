package catalog

import (
	"cmp"
	"encoding/binary"
	"strings"

	"spate/proto/pb"
)

// table is one kind of record. The values are stored on disk.
type table byte

const (
	tableCluster table = iota + 1
	tableAuthority
	tableMember
	tableToken
	tableSetting
	tableRoute
	tableRelease
	tableVersion
	tableUpload
	tableUploadChunk
	tableIPSource
	tableEvent
	tableOutcome
)

// key orders records by table, then owner, then name, then number.
type key struct {
	table  table
	owner  uint64
	name   string
	number uint64
}

func (k key) compare(o key) int {
	switch {
	case k.table != o.table:
		return cmp.Compare(k.table, o.table)
	case k.owner != o.owner:
		return cmp.Compare(k.owner, o.owner)
	}
	return cmp.Or(strings.Compare(k.name, o.name), cmp.Compare(k.number, o.number))
}

// bytes is the key in the database.
func (k key) bytes() []byte {
	b := binary.BigEndian.AppendUint64([]byte{byte(k.table)}, k.owner)
	return binary.BigEndian.AppendUint64(append(b, k.name...), k.number)
}

func keyOf(r *pb.Record) key {
	switch r := r.Kind.(type) {
	case *pb.Record_Cluster:
		return key{table: tableCluster}
	case *pb.Record_Authority:
		return key{table: tableAuthority}
	case *pb.Record_Member:
		return key{table: tableMember, name: r.Member.Id}
	case *pb.Record_Token:
		return key{table: tableToken, name: r.Token.Id}
	case *pb.Record_Setting:
		return key{table: tableSetting, name: r.Setting.Key}
	case *pb.Record_Route:
		return key{table: tableRoute, name: r.Route.From + "\x00" + r.Route.To}
	case *pb.Record_Release:
		return key{table: tableRelease, name: r.Release.Name}
	case *pb.Record_Version:
		return key{table: tableVersion, name: r.Version.Release, number: r.Version.Number}
	case *pb.Record_Upload:
		return key{table: tableUpload, number: r.Upload.Id}
	case *pb.Record_UploadChunk:
		return key{table: tableUploadChunk, owner: r.UploadChunk.Upload, name: string(r.UploadChunk.Ref)}
	case *pb.Record_IpSource:
		return key{table: tableIPSource, name: r.IpSource.Name}
	case *pb.Record_Event:
		return key{table: tableEvent, number: r.Event.Seq}
	case *pb.Record_Outcome:
		return key{table: tableOutcome, name: r.Outcome.RequestKey}
	}
	return key{}
}

// ForNodes reports whether nodes get a copy of r. They never see the CA's key,
// tokens, IP imports or the record of who changed what.
func ForNodes(r *pb.Record) bool {
	switch keyOf(r).table {
	case tableAuthority, tableToken, tableIPSource, tableEvent, tableOutcome:
		return false
	}
	return true
}
