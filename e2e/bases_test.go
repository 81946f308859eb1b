//go:build linux

package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/e2e/harness"
	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/client"
	"spate/internal/manifest"
	"spate/internal/token"
	"spate/proto/pb"
)

func TestPrefixTokenCannotReachTheRestOfASharedChunk(t *testing.T) {
	s := shared(t)
	common, secret := random("common", 300*kib), random("theirs", 300*kib)
	s.put(s.dir(tree{"common": common, "secret": secret}), "sharing/theirs", "--private")
	if r := s.put(s.dir(tree{"common": common}), "sharing/mine"); r.Uploaded != 0 {
		t.Fatalf("the releases share no chunk: %d bytes were uploaded", r.Uploaded)
	}
	limited := s.token("publisher", "--prefix", "sharing/mine")
	parsed, err := token.Parse(limited)
	s.check(err)
	c := client.New(parsed)
	defer c.Close()

	begin, err := c.Publisher.Begin(t.Context(), &pb.BeginRequest{Name: "sharing/mine", Size: mib})
	s.check(err)
	offer, err := begin.Recv()
	s.check(err)
	ref, err := chunk.DecodeRef(offer.Chunks[0].Ref)
	s.check(err)
	parts, err := block.Decode(offer.Chunks[0].Blocks, ref.Size)
	s.check(err)
	if end := int(parts[len(parts)-1].End()); end != len(common) {
		t.Errorf("blocks up to byte %d are listed, and the release has %d bytes", end, len(common))
	}

	first := manifest.File{Size: 1, SHA256: sha256.Sum256(secret[:1]), Extents: []manifest.Extent{{Offset: uint32(len(common)), Length: 1}}}
	encoded, err := (&manifest.Manifest{Chunks: []chunk.Ref{ref}, Files: []manifest.File{first}}).Encode()
	s.check(err)
	seal, err := c.Publisher.Seal(t.Context())
	s.check(err)
	s.check(seal.Send(&pb.ManifestFrame{Upload: offer.Upload.Id, Data: encoded}))
	if _, err := seal.CloseAndRecv(); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("pointing at the other release's bytes gave %v", err)
	}

	files := tree{"common": common, "secret": secret}
	if r := s.as(limited).put(s.dir(files), "sharing/mine"); int(r.Uploaded) != len(secret) {
		t.Errorf("a put that has %d bytes new to its prefix uploaded %d", len(secret), r.Uploaded)
	}
	s.servesTree("sharing/mine", files)
}

func TestPrefixTokenSendsAChunkOfWhichItWasOfferedOnlyAPart(t *testing.T) {
	s := shared(t)
	zeros := make([]byte, 3*chunkSize)
	s.putFile(zeros, "zeros/theirs")
	s.putFile(zeros[:256*kib], "zeros/mine")
	s.as(s.token("publisher", "--prefix", "zeros/mine")).putFile(zeros, "zeros/mine")
	s.serves("zeros/mine", zeros)
}

func TestPutCarriesOnAfterManyInterruptionsAndDryRuns(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 1))
	const tries = 4
	data := random("interrupted often", (tries+1)*chunkSize)
	for try := 1; try <= tries; try++ {
		put, _ := s.beginPut("big.bin", data[:try*chunkSize+2*mib])
		s.eventually(func() error {
			if held := len(chunksOf(s.Nodes()[0])); held < try {
				return fmt.Errorf("the node holds %d chunks", held)
			}
			return nil
		})
		put.Kill()
	}
	source := s.file(data)
	s.run("put", source, "big.bin", "--dry-run")
	if r := s.put(source, "big.bin"); r.Uploaded > chunkSize+mib {
		t.Errorf("all but one chunk had arrived, and the put uploaded %d bytes", r.Uploaded)
	}
	s.serves("big.bin", data)
}

func TestDryRunLeavesNoUpload(t *testing.T) {
	s := shared(t)
	s.run("put", s.file([]byte("draft")), "rehearsed/file", "--dry-run")
	s.refuses("no release", "status", "rehearsed/file")
}

func TestOneFileCannotMakeItsWholeTreeExpire(t *testing.T) {
	s := shared(t)
	s.put(s.dir(tree{"kept": []byte("kept")}), "lasting")
	s.refuses(`whole tree "lasting"`, "put", s.file(bytes.Repeat([]byte("x"), kib)), "lasting/brief", "--expire", "1h")
	s.hides("lasting/brief")
}
