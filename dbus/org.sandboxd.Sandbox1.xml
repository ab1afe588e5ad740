<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
  "http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<node>
  <!--
    One sandbox. Anybody but its owner needs the polkit action org.sandboxd.manage-others. It has no properties,
    since those would be open to every user.
  -->
  <interface name="org.sandboxd.Sandbox1">
    <!--
      The keys of the command line's JSON, with '-' for '_': see docs/commands.md. Paths are bytes, and numbers
      have the type t.
      "Never" and "unlimited" are the largest number. labels is an a{sv} of s, with the keys as they were given. workspace
      is empty for a sandbox that has none.
      - measure (b): brings the disk usage up to date first
    -->
    <method name="Describe">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="description" type="a{sv}" direction="out"/>
    </method>
    <!--
      Brings the sandbox to running from any state: it resumes, starts, or restores and starts it.
    -->
    <method name="Start">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Sends SIGTERM to every process, and SIGKILL ten seconds later. The home stays. An ephemeral sandbox is removed,
      unless it has unapplied changes. Gives kept (b) for that case, and risky (aa{sv}), the risky files that changed in a
      directly shared workspace, as Diff lists files. A reviewed one that is removed also gives dropped and trash, as
      Discard does, unless it wrote nothing. If a connection would start it again, ports (aa{sv}) has the published ones.
    -->
    <method name="Stop">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Stops the sandbox and moves it to the trash, with its home.
      - force (b): also if a process is running in it, it has unapplied changes, or its record is damaged
      - purge (b): deletes it for good instead
    -->
    <method name="Remove">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Runs a command, and starts the sandbox first if need be. An empty argv means the owner's shell.
      - directory (ay): the folder to run in, if it lies in the workspace; otherwise that is the workspace
      - cwd (ay): the folder to run in, relative to the above
      - env (aay): NAME=VALUE
      - caller-env (aay): only its terminal and locale variables, and SSH_AUTH_SOCK for a lent key, are used
      - root (b): runs it as root, in a VM, under gVisor or with an image
      - umask (t): by default 022
      - timeout (t): in microseconds
      - terminal (as): the streams that are a pty: "stdout", and optionally "stdin" and "stderr"
      - detach (b): runs it without a client, with its stdin at the end; the result has no descriptors
      - persist (b): it goes on when the client leaves
      - rows (t), columns (t): that pty's size
      - paste (s): "clipboard" or "path", which tells clients that attach how the command takes a pasted image
      The result has id (t), its Process1 object in path (o),
      the pipes stdin, stdout and stderr (h), and the socket control (h), which
      docs/dbus.md describes. If a checkpoint was due and could not be taken, notices (as) has lines to show to the user.
    -->
    <method name="Exec">
      <arg name="argv" type="aay" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="process" type="a{sv}" direction="out"/>
    </method>
    <!--
      Describes the running commands, and those that ended unattended, as Process1.Describe does.
    -->
    <method name="ListProcesses">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="processes" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Adds a service, or replaces the one of that name, and starts the sandbox if need be. See docs/services.md. Gives
      notices (as).
      - command (ay): a line for the shell
    -->
    <method name="AddService">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Ends a service, and forgets it.
    -->
    <method name="RemoveService">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Ends a service and runs it again, and starts the sandbox if need be. Gives notices (as).
    -->
    <method name="RestartService">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Freezes every command. Start resumes them.
    -->
    <method name="Pause">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Saves a virtual machine's memory to the disk, and ends its units. Start and Exec resume it, and Stop gives its processes
      up. Gives notices (as).
    -->
    <method name="Suspend">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Begins to stop the sandbox and pack its home. Returns a Job1 object. Start, Exec and Remove cancel it.
    -->
    <method name="Archive">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="job" type="o" direction="out"/>
    </method>
    <!--
      Begins to unpack an archived sandbox, which ends up stopped, or suspended if it was before. Returns a Job1 object.
    -->
    <method name="Restore">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="job" type="o" direction="out"/>
    </method>
    <!--
      Changes timers, limits, labels and the network, all or nothing, and other options. Each is spelled as on the command line.
      - auto-stop, auto-archive, auto-delete, max-lifetime (s)
      - memory, cpus, tasks, disk (s)
      - label (as): KEY=VALUE, which adds or replaces one
      - network (s)
      - allow, deny, ask, allow-push (as): rules
      - secret, ssh-key (as): names and fingerprints, which only the owner can lend
      - revoke (as): any of those
      - for (s): how long those in allow last
      - publish, unpublish, host-port (as)
      - caller-env (aay): locates a registry such as @npm, and the ssh agent
      - workspace (ay): follows the workspace to that folder; directory (ay): where a relative one starts
      - isolation (s), containers (b): a stronger wall, and containers in a VM; these two may go together
      - template (s), env, device, volume (aay), nested, gpu, allow-32-bit, allow-unsafe-paths (b): as for Manager1.Create
      - hide (aay): patterns, which go after those that the sandbox has; the last match wins
      - unset (aay): nested, gpu, allow-32-bit, env=NAME, device=PATH or volume=NAME; also label=KEY, which counts as label
      Only the owner can give workspace and the keys after it. They need org.sandboxd.create, and are refused for a throwaway.
      Each but env stops an idle sandbox. While a process runs in it, workspace, isolation and containers are refused, and the
      others apply at the next start. Those three go with no other change.
      The result has notices (as), and ports (aa{sv}), the published ones of ListPorts.
    -->
    <method name="Set">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Gives kind (s), value (ay) and origin (s) for each rule, path and setting in force, and sometimes note (s).
    -->
    <method name="ListPolicy">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="rules" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Judges HOST:PORT, a request such as "GET HOST/PATH", or a path that starts with '/', '.' or '~'. Gives allowed (b), verdict (s), explanation (s),
      and what applies of method, host, port, address, reason, rule, needs, path, access and origin.
      - directory (ay): where a relative path starts
    -->
    <method name="CheckPolicy">
      <arg name="target" type="ay" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="verdict" type="a{sv}" direction="out"/>
    </method>
    <!--
      Gives kind (s), rule (s) and state (s: "used" or "blocked") for each rule that the sandbox has needed.
    -->
    <method name="SuggestPolicy">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="rules" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Gives host, verdict, reason and address (s), and port, count, sent, received and bytes (t), for each destination.
    -->
    <method name="ListHosts">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="hosts" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Gives port (t), published (b) and listening (b) for each port, and what applies of host-port (t), and of address,
      program, command and problem (s).
    -->
    <method name="ListPorts">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="ports" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Shares another path, now and at later starts.
      - directory (ay): where a relative path starts
      - read-only (b)
      - automatic (b): read-only, and without its credentials and sockets, as the toolchain is shared
      - allow-unsafe-paths (b): as for Manager1.Create
    -->
    <method name="Mount">
      <arg name="path" type="ay" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Stops sharing a path, unless it is in use.
      - directory (ay): where a relative path starts
    -->
    <method name="Unmount">
      <arg name="path" type="ay" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Does whatever is due. The sandbox's timers call this; calling it early does nothing.
    -->
    <method name="CheckTimers">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Compares a reviewed workspace with its base, or a directly shared one with a checkpoint. The result is that of the
      command line's diff in JSON: see docs/review.md and docs/undo.md. For a directly shared one, it also has the git
      hooks and settings that the sandbox keeps private: see docs/workspace.md.
      - since (t): the checkpoint; by default that of the sandbox's last start
      - paths (aay): only these; directory (ay): where relative ones start, if it lies in the workspace
      - other (s): compares it with that sandbox instead
      - patch (b): also gives patch (h), a file with the patch
      - shown (b): a person will read it, which Apply's as-shown goes by
    -->
    <method name="Diff">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Merges the changes into the real project, or finishes an interrupted apply. The result is like Diff's, with held
      and conflicts (aa{sv}) and skipped (aay). If there are conflicts, nothing was changed. Without paths it also brings
      the commits, with the owner's git, and gives branches and forwarded (aa{sv}) and notices (as): see docs/review.md.
      A directly shared workspace's files are in the project already, so there it applies only the private git hooks
      and settings, which need include-risky or their paths.
      - paths, directory: as for Diff
      - commits, dry-run, include-risky, undo (b), hash (s): as on the command line
      - as-shown (b): if a Diff was shown and lacked something, changes nothing, and lists that in unseen (aa{sv})
    -->
    <method name="Apply">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Makes changed files what they are in the base. The result is like Diff's. For a directly shared workspace it drops
      only the private git hooks and settings; Manager1.Undo takes its files back to a checkpoint. The result also has
      dropped (s), which says in words what is gone, and trash (a{sv}), the entry that keeps it, as Manager1.ListTrash
      describes one. Each is absent if there is none.
      - paths, directory: as for Diff
      - purge (b): keeps nothing in the trash
    -->
    <method name="Discard">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Merges the real project's changes and commits into the sandbox. The result is like Apply's, with brought (aa{sv}).
    -->
    <method name="Sync">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Notes that commits are safe by some other way than Apply, such as a push, so that they no longer count as unapplied.
      - commits (as): their IDs
    -->
    <method name="AcknowledgeCommits">
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Takes a snapshot. Gives label (s), created (t), workspace (b), memory (b), and any notices (as).
      - label (s): by default the next number
      - memory (b): keep a virtual machine's processes too
    -->
    <method name="Snapshot">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="snapshot" type="a{sv}" direction="out"/>
    </method>
    <!--
      Describes each snapshot, oldest first.
    -->
    <method name="ListSnapshots">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="snapshots" type="aa{sv}" direction="out"/>
    </method>
    <!--
      Goes back to a snapshot. Describes before-restore, which keeps the state before that. If that label was taken, earlier (s)
      is the new label of the snapshot that had it.
      - cold (b): leave out the snapshot's memory
    -->
    <method name="RestoreSnapshot">
      <arg name="label" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="kept" type="a{sv}" direction="out"/>
    </method>
    <!--
      Deletes a snapshot.
    -->
    <method name="RemoveSnapshot">
      <arg name="label" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Makes copies, which run if they have a snapshot's memory, and are otherwise stopped. Needs the polkit action
      org.sandboxd.create. Gives forks (aa{sv}), their descriptions, and notices (as).
      - cold (b): leave out the snapshot's memory
      - label (s): of that snapshot, and not of the present state
      - name (s): the fork's name, or with count, the start of their names
      - count (t)
      - set-label (as): KEY=VALUE, added to the labels that they inherit
    -->
    <method name="Fork">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="result" type="a{sv}" direction="out"/>
    </method>
    <!--
      Keeps the home under a name, for a template's Home=.
    -->
    <method name="SaveHome">
      <arg name="name" type="s" direction="in"/>
      <arg name="options" type="a{sv}" direction="in"/>
    </method>
    <!--
      Starts an ephemeral sandbox with this one's base and diff. Needs the polkit action org.sandboxd.create. Gives its
      description, hash (s) and lease (h). The result of its first command is recorded as a verification of this sandbox.
      In lacks (a{sv}) is what this one has and it doesn't: the number of changed files that are ignored (t), the first
      100 of the outermost ignored-paths (aay), and the names of variables (aay).
    -->
    <method name="Verify">
      <arg name="options" type="a{sv}" direction="in"/>
      <arg name="verifier" type="a{sv}" direction="out"/>
    </method>
  </interface>
</node>
