# frozen_string_literal: true

# Usage: gaps.rb DEPTH SECONDS. As gaps.c, below so many Ruby frames, each of another method.

def watch(seconds)
  gaps = []
  last = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
  deadline = last + (seconds * 1e9).to_i
  while last < deadline
    now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    gaps << "#{last} #{now - last}" if now - last > 2000
    last = now
  end
  gaps
end

callee = 'watch'
ARGV[0].to_i.times do |level|
  method = "def call_#{level}(seconds)\n#{"seconds = seconds.abs\n" * 5}#{callee}(seconds)\nend"
  Object.class_eval("class Layer#{level}\n#{method}\nend", "/srv/application/vendor/gems/lib/layer_#{level}.rb", 1)
  callee = "Layer#{level}.new.call_#{level}"
end
Object.class_eval("def start(seconds) = #{callee}(seconds)", __FILE__, __LINE__)
start(0.5)
puts start(ARGV[1].to_f)
