"""Building a host, starting it, and stopping it.

This is the only module that knows every part. It makes each one, and hands it just the parts that it uses.
`Engine.__init__` gives the order, and a stop undoes it in reverse.
"""

import asyncio
import contextlib
import threading
from collections.abc import Mapping, Sequence
from functools import partial

import pykka

from vagus.actors.actor import Actor
from vagus.actors.heartbeat import Heartbeat, HeartbeatState
from vagus.actors.mailboxes import Mailboxes
from vagus.actors.messages import Drain, Halt, Interrupt, Open
from vagus.actors.perceiver import Perceiver
from vagus.actors.reasoner import Reasoner
from vagus.actors.running_checks import RunningChecks
from vagus.channels import install as channels
from vagus.channels.pairing import Pairings
from vagus.clock import Clock, SystemClock
from vagus.config.live import LiveSettings
from vagus.config.loading import Sources
from vagus.config.settings import Settings
from vagus.delivery import install as delivery
from vagus.delivery.deliveries import Deliveries
from vagus.delivery.outbox import Outbox, OutgoingMessage
from vagus.delivery.reporter import Reporter
from vagus.errors import ConfigError, Unavailable
from vagus.extensions.registry import Registry
from vagus.extensions.toolsets import BUILTIN
from vagus.fleet import install as fleet
from vagus.gates import install as gates
from vagus.ids import new_id
from vagus.journal import accounts
from vagus.journal.chats import ChatLog
from vagus.journal.erasure import ErasureLog
from vagus.journal.feed import Feed
from vagus.journal.files import FileLog
from vagus.journal.history import History
from vagus.journal.inbox import InboxLog
from vagus.journal.intake import Intake
from vagus.journal.jobs import JobLog
from vagus.journal.listing import Listing
from vagus.journal.opening import open_store
from vagus.journal.outbox import OutboxLog
from vagus.journal.pauses import PauseSwitch
from vagus.journal.prompts import PromptLog
from vagus.journal.retries import RetryLog
from vagus.journal.runs import RunLog
from vagus.journal.sessions import SessionLog
from vagus.journal.spending import SpendingLog
from vagus.journal.webhooks import WebhookLog
from vagus.lifecycle import Change, Lifecycle
from vagus.logs import get_logger, mask
from vagus.mcp import install as mcp
from vagus.memory import install as memory
from vagus.models.choices import ModelChoices
from vagus.models.gateway import Gateway
from vagus.models.given import GivenModel
from vagus.redaction import Redactor
from vagus.run.public import timestamp
from vagus.runtime import stalls
from vagus.runtime.commands import Commands
from vagus.runtime.erasure import Eraser
from vagus.runtime.files import Files
from vagus.runtime.instructions import Instructions
from vagus.runtime.pausing import Pausing
from vagus.runtime.ping import Pinger
from vagus.runtime.reload import Reloader
from vagus.runtime.retries import Retries
from vagus.runtime.service import HostService
from vagus.runtime.sessions import Sessions
from vagus.runtime.status import HostStatus
from vagus.scheduling import install as scheduling
from vagus.scheduling.controls import ScheduleControls
from vagus.scheduling.health import record_outcome
from vagus.scheduling.schedules import Schedules
from vagus.scheduling.tools import schedule_tools
from vagus.skills import install as skills
from vagus.supervisor.admission import Admission, Placement
from vagus.supervisor.budget import Ledger
from vagus.supervisor.driver import CommitHook, Driver
from vagus.supervisor.gate_points import GatePoints
from vagus.supervisor.restarts import Restarter, Starters
from vagus.supervisor.run_writer import RunWriter
from vagus.supervisor.set_aside import SetAside
from vagus.supervisor.supervisor import Supervisor
from vagus.telemetry import install as telemetry
from vagus.tools import install as tools
from vagus.webhooks import install as webhooks
from vagus.webhooks.receiver import WebhookReceiver
from vagus.workers import InFlight, Workers
from vagus.workers.crash_log import CrashLog

_PATIENCE = 5.0


class Engine:
    """A running host. It is started when it has been built; if that fails, nothing is left behind.

    Its owner uses `service`, `stop`, `ended` and `failure`.

    Args:
        sources: Where the settings came from, for a reload.
        extensions: Tools, gates, reflexes and channels, beside those of the home's skills.
        instructions: In place of the home's `AGENT.md`.
        model: In place of the one that the settings name.
        agents_models: The model objects that agents' tables name.
        clock: In place of real time.
        loop: The application's loop, on which users' async code is to run.
        in_fleet: Whether to share the journal with other hosts, and take runs from Temporal.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        sources: Sources | None = None,
        extensions: Sequence[object] = (),
        instructions: str | None = None,
        model: GivenModel | None = None,
        agents_models: Mapping[str, GivenModel] | None = None,
        clock: Clock | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
        in_fleet: bool = False,
    ) -> None:
        self.settings = LiveSettings.of(settings)
        self.failure: str | None = None
        """Why the host cannot go on, if it cannot."""
        self.ended = threading.Event()
        """Set when the host has failed or stopped."""
        self._in_fleet = in_fleet
        self._application_loop = loop
        self._stopping = threading.Lock()
        self._lifecycle = Lifecycle()
        self._commit_hooks: list[CommitHook] = []
        self._reporter: Reporter | None = None
        self._outbox: Outbox | None = None
        self.instructions = Instructions(instructions, settings.home)
        self.gateway = Gateway(settings, model, given=agents_models, on_outage=self._on_outage)
        self._models = ModelChoices(self.settings, self.gateway)
        with contextlib.ExitStack() as undo:
            self._open_journal(undo, clock)
            self._install_extensions(extensions)
            self._prepare_actors(undo)
            self._prepare_stall_watch()
            outbox = self._make_outbox()
            self._build_service(outbox, sources)
            if settings.background_work:
                self._install_background_work(outbox)
            self._install_ping()
            telemetry.install(
                self._lifecycle, environment=settings.environment, runs=self.runs, feed=self.feed
            )
            self._start_ring(undo)
            self._stalls.start()
            undo.callback(self._stalls.close)
            self._undo = undo.pop_all()

    def stop(self) -> None:
        """Stop admitting, let running tools finish for a while, and leave the rest in the journal."""
        with self._stopping:
            if self.intake.refusal is None:
                self.intake.refusal = "The host is stopping."
                self.service.reloader.finish_switch()
                with contextlib.suppress(TimeoutError, Unavailable):
                    self.workers.wait_for_tools(self.commands.send(Drain), self.settings.stop_timeout)
            self._undo.close()
            self.ended.set()

    def declare_background_work(self) -> None:
        """Offer the tools that come with channels and scheduling, in a host that runs neither."""
        channels.declare(self._lifecycle, settings=self.settings, registry=self.registry)
        self.registry.provide(
            f"{BUILTIN}:scheduling", schedule_tools(self.settings, self.runs, self.schedules)
        )

    def _open_journal(self, undo: contextlib.ExitStack, clock: Clock | None) -> None:
        """Make what everything else stands on: the clocks, the journal, the mailboxes and the workers."""
        settings = self.settings
        if self._in_fleet:
            fleet.check_requirements(settings)
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot use {settings.home} as the home: {error.strerror}.") from None
        self.redactor = Redactor(settings.secret_values())
        mask(self.redactor)
        self._realtime = undo.enter_context(contextlib.closing(SystemClock()))
        self.clock = clock or self._realtime
        self.mailboxes = Mailboxes()

        self.store = open_store(settings, self._fail, shared=self._in_fleet)
        self.gateway.read_files_from(FileLog(self.store))
        self.runs = RunLog(self.store, self.redactor)
        self.feed = fleet.relay(self.store, self.runs, self.clock) if self._in_fleet else Feed(self.store)
        undo.callback(self.feed.close, "The host has stopped. Unfinished runs resume when it next starts.")
        undo.callback(self.store.close)  # before the feed closes, so that the last commits are announced
        self._adopt_accounts()
        self._inbox = InboxLog(self.store, shared=self._in_fleet)
        self._pause = PauseSwitch(self.store, self.clock, shared=self._in_fleet)
        self._pause.on_change += (self.mailboxes.look_for_runs, self.mailboxes.tick)
        self.intake = Intake(
            store=self.store,
            inbox=self._inbox,
            runs=self.runs,
            feed=self.feed,
            clock=self.clock,
            max_queued=settings.max_queued,
            on_queued=self.mailboxes.look_for_runs,
        )
        self.commands = Commands(self.mailboxes, self.store, self._realtime)

        self.workers = Workers(self.clock, self._realtime, settings.max_threads, self._application_loop)
        self._lifecycle.on_stop.append(self.gateway.close)
        self._lifecycle.on_reload.append(partial(self.gateway.prepare, self.workers.loop.call))
        undo.callback(self._stop_workers)
        undo.callback(self.commands.close, "The host has stopped.")

    def _adopt_accounts(self) -> None:
        accounts.adopt(self.store, self.settings.users_by_account())

    def _install_extensions(self, given: Sequence[object]) -> None:
        """Fill the registry: the caller's own extensions, the built-in ones, skills and MCP servers."""
        settings, lifecycle, redactor = self.settings, self._lifecycle, self.redactor
        self.registry = registry = Registry()
        registry.provide("Host(...)", given)
        self.notebook = memory.install(
            store=self.store,
            clock=self.clock,
            registry=registry,
            redactor=redactor,
            timezone_of=settings.timezone_of,
            shared=self._in_fleet,
        )
        workspace = tools.open_workspace(settings)
        policy_allows = gates.install(
            lifecycle,
            settings=settings,
            registry=registry,
            redactor=redactor,
            places=partial(tools.path_spellings, workspace, registry),
            withheld=tools.withheld_tools(settings, workspace),
        )
        tools.install(
            lifecycle,
            settings=settings,
            clock=self.clock,
            runs=self.runs,
            stored_files=FileLog(self.store),
            registry=registry,
            workspace=workspace,
            redactor=redactor,
            policy_allows=policy_allows,
            usual_tools=self._usual_tools,
        )
        skills.install(lifecycle, settings=settings, clock=self.clock, registry=registry, redactor=redactor)
        mcp.install(
            lifecycle, settings=settings, registry=registry, redactor=redactor, loop=self.workers.loop
        )

    def _usual_tools(self) -> tuple[str, ...] | None:
        """The built-in tools to offer, or None for all. The small embedded model chooses better among few."""
        if self.gateway.is_embedded():
            from vagus.models.local import BUILTIN_TOOLS

            return BUILTIN_TOOLS
        return None

    def _prepare_actors(self, undo: contextlib.ExitStack) -> None:
        """Say how each of the four actors is started. The Supervisor starts them, and again after a crash."""
        settings, clock = self.settings, self.clock
        self.heartbeat = HeartbeatState(clock.now() + settings.heartbeat_interval, on_duty=not self._in_fleet)
        # `vagus run` may share its home with a serving host, whose running jobs it must not count as dead.
        home = settings.home if settings.background_work else None
        self._crashes = CrashLog(home, clock, in_fleet=self._in_fleet)
        undo.callback(self._crashes.close)
        undo.callback(self.heartbeat.scope.cancel)
        base = {"mailboxes": self.mailboxes, "redactor": self.redactor}
        ring = {
            **base,
            "settings": settings,
            "workers": self.workers,
            "registry": self.registry,
            "gateway": self.gateway,
        }
        checks = RunningChecks(self.mailboxes)
        starters: Starters = {
            Perceiver.name: partial(
                Perceiver.start,
                **ring,
                clock=clock,
                history=History(self.store, shared=self._in_fleet),
                notebook=self.notebook,
                instructions=self.instructions,
                last_fired={},
            ),
            Reasoner.name: partial(Reasoner.start, **ring, feed=self.feed, store=self.store, checks=checks),
            Actor.name: partial(Actor.start, **ring, notebook=self.notebook),
            Heartbeat.name: partial(
                Heartbeat.start,
                **base,
                clock=clock,
                interval=settings.heartbeat_interval,
                patience=settings.actor_timeout / 4,
                state=self.heartbeat,
            ),
        }
        self._restarter = Restarter(
            self.mailboxes, clock, self.store, settings.actor_timeout, starters, checks
        )
        self._ledger = Ledger(
            SpendingLog(self.store), settings, clock, shared=self._in_fleet, has_chats=self._has_chats
        )
        recount = Change(switch=self._ledger.read_again, follow_up=self._adopt_accounts)
        self._lifecycle.on_reload.append(lambda new: recount)

    def _prepare_stall_watch(self) -> None:
        probes: dict[str, stalls.Probe] = {
            "journal": stalls.JournalProbe(self.store),
            "supervisor": stalls.SupervisorProbe(self.mailboxes),
            "heartbeat": stalls.HeartbeatProbe(self.heartbeat, self.mailboxes, self.clock),
            "loop": stalls.LoopProbe(self.workers.loop, "The host's asyncio loop does not answer."),
            "users_loop": stalls.LoopProbe(
                self.workers.users_loop,
                "The asyncio loop for async tools does not answer. The log names what blocks it.",
            ),
        }
        self._stalls = stalls.StallWatch(probes, self.settings.actor_timeout, self._on_stall)

    def _has_chats(self) -> bool:
        return bool(self.registry.snapshot.two_way_channels)

    def _make_outbox(self) -> Outbox:
        return Outbox(
            store=self.store,
            log=OutboxLog(self.store),
            clock=self.clock,
            redactor=self.redactor,
            settings=self.settings,
            on_added=self.mailboxes.tick,
        )

    def _build_service(self, outbox: Outbox, sources: Sources | None) -> None:
        settings, clock, store, tick = self.settings, self.clock, self.store, self.mailboxes.tick
        self.schedules = Schedules(
            settings=settings,
            clock=clock,
            store=store,
            log=JobLog(store),
            registry=self.registry,
            redactor=self.redactor,
            on_changed=tick,
            shared=self._in_fleet,
        )
        pausing = Pausing(self._pause, self.commands)
        self._lifecycle.on_start.append(pausing.warn_if_paused)
        self._schedule_controls = ScheduleControls(schedules=self.schedules, pause=self._pause)
        receiver = WebhookReceiver(
            settings=settings,
            clock=clock,
            store=store,
            log=WebhookLog(store),
            intake=self.intake,
            redactor=self.redactor,
            on_batched=tick,
        )
        status = HostStatus(
            settings=settings,
            clock=clock,
            started_at=clock.now(),
            store=store,
            runs=self.runs,
            intake=self.intake,
            mailboxes=self.mailboxes,
            commands=self.commands,
            stalls=self._stalls,
            pause=self._pause,
            restarts=self._restarter.restarts,
            heartbeat=self.heartbeat,
            workers=self.workers,
            gateway=self.gateway,
            ledger=self._ledger,
            registry=self.registry,
            redactor=self.redactor,
            sections=self._lifecycle.status,
        )
        interrupt = partial(self.commands.send, Interrupt)
        sessions = Sessions(log=SessionLog(store), listing=Listing(store), interrupt=interrupt)
        eraser = Eraser(log=ErasureLog(store), jobs=JobLog(store), sessions=sessions, in_fleet=self._in_fleet)
        eraser.finish_earlier_erasure()
        reloader = Reloader(
            settings=settings,
            sources=sources,
            features=self._lifecycle.on_reload,
            registry=self.registry,
            redactor=self.redactor,
            clock=clock,
            problem=lambda: status.problem,
        )
        self.service = HostService(
            settings=settings,
            clock=clock,
            memory=self.notebook,
            sessions=sessions,
            eraser=eraser,
            reloader=reloader,
            pairings=Pairings(ChatLog(store), outbox),
            _intake=self.intake,
            _inbox=self._inbox,
            _runs=self.runs,
            _listing=Listing(store),
            _retries=Retries(log=RetryLog(store), runs=self.runs, intake=self.intake, models=self._models),
            _prompts=PromptLog(store),
            _feed=self.feed,
            _commands=self.commands,
            _status=status,
            _pausing=pausing,
            _schedules=self.schedules,
            _webhooks=receiver,
            _schedule_controls=self._schedule_controls,
            _deliveries=Deliveries(log=OutboxLog(store), runs=self.runs, on_due=tick),
            _spending=SpendingLog(store),
            _registry=self.registry,
            _files=Files(FileLog(store), self.intake, clock),
            _models=self._models,
        )

    def _install_background_work(self, outbox: Outbox) -> None:
        """Add channels, delivery, scheduling and the merging of webhooks."""
        settings, clock, store, registry = self.settings, self.clock, self.store, self.registry
        lifecycle, redactor, heartbeat, tick = (
            self._lifecycle,
            self.redactor,
            self.heartbeat,
            self.mailboxes.tick,
        )
        self._outbox, sending = outbox, InFlight(tick)
        channels.install(
            lifecycle,
            settings=settings,
            registry=registry,
            service=self.service,
            pairings=self.service.pairings,
            outbox=outbox,
            runs=self.runs,
            workers=self.workers,
            crashes=self._crashes,
            sending=sending,
            on_duty=lambda: heartbeat.on_duty,
            model_is_down=lambda: any(provider["outage"] for provider in self.gateway.status().values()),
        )
        sender = delivery.install(
            lifecycle,
            settings=settings,
            clock=clock,
            store=store,
            outbox=outbox,
            registry=registry,
            workers=self.workers,
            scope=heartbeat.scope,
            crashes=self._crashes,
            redactor=redactor,
            sending=sending,
        )
        batcher = webhooks.install(
            lifecycle,
            settings=settings,
            clock=clock,
            store=store,
            intake=self.intake,
            registry=registry,
            tick=tick,
        )
        scheduler = scheduling.install(
            lifecycle,
            settings=settings,
            clock=clock,
            store=store,
            runs=self.runs,
            intake=self.intake,
            schedules=self.schedules,
            outbox=outbox,
            registry=registry,
            pause=self._pause,
            memory=self.notebook,
            window=self.gateway.window,
            workers=self.workers,
            scope=heartbeat.scope,
            crashes=self._crashes,
            redactor=redactor,
            tick=tick,
        )
        self._schedule_controls.heartbeat_jobs = scheduler.heartbeat_jobs
        heartbeat.periodic_tasks += (
            scheduler,
            batcher,
            delivery.watch_dropped_work(settings, outbox, self._has_chats, tick),
            sender,
        )
        self._reporter = Reporter(self.runs, outbox, settings.timezone_of)
        self._commit_hooks += (self._reporter.commit_hook, record_outcome)

    def _install_ping(self) -> None:
        if self.settings.ping_url is not None:
            pinger = Pinger(
                self.settings.ping_url.get_secret_value(),
                environment=self.settings.environment,
                loop=self.workers.loop,
                is_healthy=self.service.is_ready,
            )
            self.heartbeat.periodic_tasks.append(pinger)
            self._lifecycle.on_stop.append(pinger.close)

    def _start_ring(self, undo: contextlib.ExitStack) -> None:
        """Start the Supervisor, which starts the other four and resumes what an earlier process left."""
        settings, clock, mailboxes = self.settings, self.clock, self.mailboxes
        writer = RunWriter(
            store=self.store,
            runs=self.runs,
            feed=self.feed,
            mailboxes=mailboxes,
            clock=clock,
            realtime=self._realtime,
        )
        driver = Driver(
            settings=settings,
            clock=clock,
            mailboxes=mailboxes,
            writer=writer,
            store=self.store,
            inbox=self._inbox,
            ledger=self._ledger,
            models=self._models,
            notebook=self.notebook,
            frozen_seconds=self.workers.frozen_seconds,
            provider_status=self.gateway.status,
            commit_hooks=self._commit_hooks,
            pause=self._pause,
            gates=GatePoints(settings, lambda: self.registry.snapshot.gates_on),
        )
        aside = SetAside(self._on_set_aside)
        self._lifecycle.status["set_aside"] = partial(aside.status, self.runs.is_unfinished)
        placement: Placement
        if self._in_fleet:
            placement = fleet.install(
                self._lifecycle,
                settings=settings,
                clock=clock,
                store=self.store,
                feed=self.feed,
                mailboxes=mailboxes,
                heartbeat=self.heartbeat,
                schedules=self.schedules,
                writer=writer,
                driver=driver,
                aside=aside,
            )
        else:
            placement = Admission(
                max_active=settings.max_active,
                clock=clock,
                mailboxes=mailboxes,
                runs=self.runs,
                writer=writer,
                driver=driver,
                crashes=self._crashes,
                aside=aside,
            )
        mailboxes.supervisor = Supervisor.start(
            mailboxes=mailboxes,
            redactor=self.redactor,
            writer=writer,
            driver=driver,
            placement=placement,
            restarter=self._restarter,
            on_fatal=self._fail,
        )
        undo.callback(self._halt)
        try:
            self.commands.send(Open).result()
        except Unavailable:  # on a full disk it serves all the same, and resumes runs when there is room
            if self.failure is not None:
                raise
        for started in self._lifecycle.on_start:
            started()

    def _halt(self) -> None:
        with contextlib.suppress(TimeoutError, Unavailable):
            self.commands.send(Halt).result(_PATIENCE)

    def _stop_workers(self) -> None:
        """The Supervisor stops after the loop, so that it records what cancelled model calls had spent."""
        self.workers.users_loop.close()
        self.workers.loop.close(self._lifecycle.on_stop)
        self.workers.threads.close()
        self.workers.gate_threads.close()
        if self.mailboxes.supervisor is not None:
            with contextlib.suppress(pykka.Timeout):
                self.mailboxes.supervisor.stop(timeout=_PATIENCE)

    def _on_outage(self, provider: str, reason: str) -> None:
        if self._reporter is not None:
            self._reporter.provider_down(provider, reason)

    def _on_set_aside(self, run: str, why: str) -> None:
        if self._reporter is not None:
            self._reporter.set_aside(run, why)

    def _on_stall(self, reason: str) -> None:
        """Add the spell's alert. It gives the time, since the stall may hold up its storing or sending."""
        if self._outbox is not None:
            text = f"The host was found stalled at {timestamp(self.clock.now())[:19]}Z. {reason}"
            self._outbox.add(OutgoingMessage(f"stall:{new_id()}", "alert", text, self._outbox.alerts))

    def _fail(self, reason: str) -> None:
        """Refuse all further work, and end every wait. This runs on the thread that failed."""
        if self.failure is None:
            self.failure = self.intake.refusal = self.redactor.text(reason)
            get_logger().critical(self.failure)
            self.commands.close(self.failure)
            self.feed.close(self.failure)
            self.ended.set()
