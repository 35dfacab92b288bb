// Runs for as many seconds as it is told: in its own methods, and then in the library's precompiled ones.

using System;
using System.Runtime.CompilerServices;
using System.Text;

static class Phases
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Inner(int count)
    {
        long sum = 0;
        for (int i = 0; i < count; i++)
            sum = (sum * 17) ^ i;
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Outer() => Inner(1000000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Format()
    {
        var text = new StringBuilder();
        for (int i = 0; i < 2000; i++)
            text.Append((i / 7.0).ToString("F5"));
        return text.Length;
    }

    static void Main(string[] arguments)
    {
        double seconds = double.Parse(arguments[0]);
        while (Environment.CpuUsage.TotalTime.TotalSeconds < seconds / 2)
            Outer();
        while (Environment.CpuUsage.TotalTime.TotalSeconds < seconds)
            Format();
    }
}
