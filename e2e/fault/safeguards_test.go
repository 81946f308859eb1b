//go:build linux

package fault

func directed(test string) []string { return []string{"./e2e/fault", "-run", test} }

func recovery(test string) []string { return []string{"./e2e/recovery", "-run", test} }

var seeded = append(directed("TestSeededFaults"), "-faults=100")

// never makes a condition false, and always makes it true.
func never(file, condition string) edit {
	return edit{file, condition, "(false && (" + condition + "))"}
}
func always(file, condition string) edit {
	return edit{file, condition, "(true || (" + condition + "))"}
}

var noChecksum = never("internal/store/read.go", "sum.Sum32() != e.CRC")

var safeguards = []safeguard{
	// Once per IDC.
	{"neighbours fetch from each other", []edit{{"coordinator/fleet/session.go", "f.planner.Join(plannerMember(s.id, s.hello.Profile),", "alone := plannerMember(s.id, s.hello.Profile); if alone.IDC != \"\" { alone.IDC += cluster.IDC(s.id) }; f.planner.Join(alone,"}},
		directed("TestNodeKilledMidSpread"), "copies entered the IDC, want"},
	{"chunks outlive a crash", []edit{{"internal/store/records.go", "os.RemoveAll(filepath.Join(s.dir, tempDir))", "os.RemoveAll(filepath.Join(s.dir, chunkDir))"}},
		directed("TestOnlyMissingChunks"), "fetched 2097152 bytes"},

	// No wrong byte.
	{"check before serving, seeded", []edit{noChecksum}, seeded, "wrong bytes were served"},
	{"check before serving", []edit{noChecksum}, directed("TestBadChunkNeverEnds"), "want it cut off"},
	{"a changed file is not trusted", []edit{always("internal/store/read.go", "now.ModTime().Equal(e.checked.ModTime())")},
		directed("TestBadChunkOnANode"), "served wrong bytes"},
	{"MD5 at each hop", []edit{never("internal/store/write.go", "w.md5.Sum() != w.ref.MD5")},
		directed("TestBadBytesAreNotStored"), "served wrong bytes"},
	{"a receiver complains", []edit{{"internal/transfer/fetch.go", "f.complain(ctx)", ""}},
		directed("TestBadBytesAreNotStored"), "idc1-1 has no good copy"},
	{"scrub", []edit{{"internal/store/scrub.go", "s.verify(ids[0], scrubRest)", ""}}, directed("TestScrub"), "no good copy"},

	// Acknowledged means kept.
	{"a majority holds the chunks", []edit{{"coordinator/propose.go", "return len(ids)/2 + 1", "return 1"}},
		directed("TestPutIsNotAcknowledged"), "acknowledged with only the leader"},
	{"chunks are synced", []edit{{"internal/store/write.go", "atomicfile.Commit(w.file, s.path(id))", "errors.Join(w.file.Close(), os.Rename(w.file.Name(), s.path(id)))"},
		{"internal/store/write.go", "startWriteback(w.file, w.written, int64(n))", ""}},
		directed("TestPowerLoss"), "no good copy"},
	{"the saved catalog is synced", []edit{{"internal/boltfile/boltfile.go", "Timeout: time.Second,", "Timeout: time.Second, NoSync: true,"}},
		directed("TestPowerLoss"), "answered .* with (404|503)|served wrong bytes"},
	{"raft's log is synced", []edit{{"coordinator/consensus/storage.go", "MsgpackUseNewTimeFormat:", "NoSync: true, MsgpackUseNewTimeFormat:"}},
		directed("TestPowerLoss"), "start c\\d|gave up waiting|the versions are"},
	{"coordinators repair from nodes", []edit{{"coordinator/repair.go", "sources = nodes", ""}}, directed("TestCoordinatorsRepair"), "no good copy"},
	{"damaged databases are rebuilt", []edit{never("internal/boltfile/boltfile.go", "err != nil && !slices.ContainsFunc(notDamage, func(cause error) bool { return errors.Is(err, cause) })")},
		directed("TestLostOrDamaged"), "it exited"},

	{"a lost catalog deletes nothing", []edit{never("internal/inventory/sweep.go", "inv.catalog.State().Cluster() == nil")},
		[]string{"./internal/inventory", "-run", "TestALostCatalog"}, "the store has"},
	{"a commit counts reused chunks", []edit{always("coordinator/propose.go", "m.Holds(id, seq)")},
		recovery("TestCommitCountsTheCopies"), "no room"},
	{"voters change only when caught up", []edit{always("coordinator/voters.go", "c.fleet.Count(next, holds) >= majority(next) && c.fleet.Count(newcomers, holds) == len(newcomers)")},
		recovery("TestJoinerVotesOnly"), "joining|votes without"},
	{"an upload pins its bases", []edit{{"coordinator/fsm/uploads.go", "ids[b.Id] = true", "_ = b"}},
		recovery("TestReusedChunksOutlive"), "has been collected|neither uploaded"},

	// All or nothing.
	{"request keys", []edit{{"coordinator/propose.go", "cmd.RequestKey = callerOf(ctx).key()", ""}}, directed("TestPutCarriesOn/after_its_commit"), "is over"},
	{"only the leader answers reads", []edit{always("coordinator/guard.go", `header(ctx, client.StaleHeader) != ""`), {"coordinator/guard.go", "isRead := client.IsRead(method)", "isRead := method == pb.Publisher_Versions_FullMethodName || method == pb.Publisher_Whoami_FullMethodName"}},
		seeded, "not shown linearizable"},
	{"staged versions stay hidden", []edit{{"coordinator/fsm/commit.go", `if !c.Stage && event.Detail == ""`, `if event.Detail == ""`}},
		seeded, "not shown linearizable"},

	// Never stuck.
	{"the client finds the new leader", []edit{always("internal/client/client.go", "failures == maxTries")},
		directed("TestPutCarriesOn/between_chunks"), "spate put.*exit status"},
	{"nodes are told to fetch what they lost", []edit{{"coordinator/fleet/report.go", "f.planner.Lost(s.id, lost...)", ""}},
		seeded, "has not settled|broke off|with 503|was stuck|is idle"},
	{"a failing disk is reported", []edit{{"internal/daemon/meter.go", "d.Store.Failing()", `""`}},
		directed("TestPutIsNotAcknowledged"), "did not say what it lacked"},
	{"the idle check", []edit{{"e2e/fault/suite_test.go", "users.Go(func() { s.keepDoing(working, puts,", "_ = (func() { s.keepDoing(working, puts,"}},
		seeded, "the cluster is idle"},

	// Never a 404.
	{"a catalog is hidden while it is rebuilt", []edit{{"coordinator/fsm/machine.go", "m.Replica.Withhold()", ""}},
		directed("TestRebuildingCoordinator"), "the removed file got"},
	{"followers redirect", []edit{{"coordinator/coordinator.go", "urls := r.scheduler.Choose(ctx, d)", "urls := r.scheduler.Choose(ctx, d); if _, led := r.raft.Leader(); !led { return nil }"}},
		directed("TestPutCarriesOn/between_chunks"), "failed to redirect"},
	{"the term waits for room", []edit{always("coordinator/consensus/term.go", "!errors.Is(err, syscall.ENOSPC)")},
		[]string{"./coordinator/consensus", "-run", "TestSavingTheTerm"}, "no space left"},
	{"a wiped founder is not ready", []edit{never("internal/serve/resolve.go", "!state.Cluster().HadNode")},
		recovery("TestWipedFounder"), `_test.go.*\b404\b`},

	// Closed by default.
	{"revocation", []edit{never("coordinator/guard.go", "t.Revoked")}, recovery("TestPrefixAndRevocation"), "revoked"},
	{"token prefixes", []edit{never("coordinator/guard.go", "!n.Within(who.prefix())")}, recovery("TestPrefixAndRevocation"), "games2/secret"},
	{"private versions need a link", []edit{always("internal/serve/resolve.go", "target.Public() || target.Release.Name == string(opened)")},
		[]string{"./e2e", "-run", "TestPrivacyCovers"}, "404"},
}
