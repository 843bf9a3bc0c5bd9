package external;

import java.io.*;
import java.nio.file.*;
import java.util.*;
import org.junit.platform.engine.*;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.*;
import org.junit.platform.launcher.core.*;

/** Runs CLASS [METHOD]; prints one line per test, and all other output to standard error. */
public final class Runner implements TestExecutionListener {
    private static final PrintStream OUT = System.out;
    private static String className;
    private int startsBefore;

    public static void main(String[] args) throws IOException {
        System.setOut(System.err);
        className = args[0].substring(args[0].lastIndexOf('.') + 1);
        Map<String, String> excluded = new HashMap<>();
        Files.readAllLines(Path.of(System.getProperty("excluded"))).stream().map(line -> line.split(" +", 2))
            .filter(words -> words.length == 2).forEach(words -> excluded.put(words[0], words[1]));
        PostDiscoveryFilter filter = test -> {
            if (!(test.getSource().orElse(null) instanceof MethodSource method)) return FilterResult.included(null);
            if (args.length > 1) return FilterResult.includedIf(method.getMethodName().equals(args[1]));
            String name = className + "#" + method.getMethodName();
            if (excluded.containsKey(name)) OUT.println("SKIP " + name + ": " + excluded.get(name));
            return FilterResult.includedIf(!excluded.containsKey(name));
        };
        LauncherFactory.create().execute(LauncherDiscoveryRequestBuilder.request()
            .selectors(DiscoverySelectors.selectClass(args[0])).filters(filter)
            .configurationParameter("junit.jupiter.execution.timeout.default", "280s").build(), new Runner());
        ProcessHandle.current().descendants().forEach(ProcessHandle::destroyForcibly);
        Runtime.getRuntime().halt(0);
    }

    private static String name(TestIdentifier test) {
        if (!(test.getSource().orElse(null) instanceof MethodSource method)) return className;
        return className + "#" + method.getMethodName() + test.getLegacyReportingName().replaceAll(".*\\)", "");
    }

    @Override public void executionStarted(TestIdentifier test) {
        startsBefore = Member.STARTS.get();
    }

    @Override public void executionSkipped(TestIdentifier test, String reason) {
        OUT.println("SKIP " + name(test) + ": disabled upstream");
    }

    @Override public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        result.getThrowable().ifPresent(Throwable::printStackTrace);
        String why = result.getThrowable().map(e -> ": " + e.toString().lines().findFirst().orElse("")).orElse("");
        if (result.getStatus() == TestExecutionResult.Status.FAILED) OUT.println("FAIL " + name(test) + why);
        else if (result.getStatus() == TestExecutionResult.Status.ABORTED) OUT.println("SKIP " + name(test) + why);
        else if (!test.isTest()) return;
        else if (Member.STARTS.get() == startsBefore) OUT.println("SKIP " + name(test) + ": uses no server");
        else OUT.println("PASS " + name(test));
    }
}
