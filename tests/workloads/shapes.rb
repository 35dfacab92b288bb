# frozen_string_literal: true

# Methods whose true stacks are known. Each line of the input names one, and the CPU seconds to repeat it for.

require 'zlib'
require 'json'

def spin(count)
  sum = 0
  while count > 0
    sum = (sum * 31 + count) % 1_000_003
    count -= 1
  end
  sum
end

def compute
  spin(5000)
  Thread.pass
end

module Shop
  module Discounts
    def discount
      # This moves the method's entry out of its frame.
      'x' =~ /x/
      [1].each { [2].each { spin(5000) } }
    end
  end

  class Cart
    include Discounts

    def total(size = 2500)
      spin(3 * size)
    end

    def self.tax(size)
      spin(size)
    end

    def a_method_whose_name_is_too_long_to_lie_within_its_string_größe
      spin(5000)
    end
  end
end

# A turn of a fixed length can keep step with the samples.
def shares
  size = rand(1250..3750)
  Shop::Cart.new.total(size)
  Shop::Cart.tax(size)
end

def blocks
  Shop::Cart.new.discount
end

def long_name
  Shop::Cart.new.a_method_whose_name_is_too_long_to_lie_within_its_string_größe
end

# What it has first looks like a class's name, and is none.
NAMELESS = Class.new do
  @secret = 'Secret'
  def work
    spin(5000)
  end
end.new

def nameless
  NAMELESS.work
end

Copy = Shop::Cart.dup

def copied
  Copy.new.total
end

# Its loop lies beyond the first 54 instructions, whose lines are kept in another way.
def lines
  a = b = round = 1
  a = ((((a * 3 + 1) * 5 + 2) * 7 + 3) * 9 + 4) * 11 + round
  b = ((((b * 3 + 1) * 5 + 2) * 7 + 3) * 9 + 4) * 11 + round
  while (round += 1) < 2000
    a = a + 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + 1 + 2 + 3 # the heavy line
    b = b + 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + 1 + 2 # the light line
    if round < 0
      b += 1 # the line that never runs
    end
    a += 1
  end
end

class Item
  def to_json(*)
    spin(5000).to_s
  end
end

def callback
  JSON.generate([Item.new])
end

def first_key(item) = item + 1
def second_key(item) = item + 2
def sort_by_first = [1, 2, 3, 4].sort_by { |item| first_key(item) }
def sort_by_second = catch(:done) { [1, 2, 3, 4].sort_by { |item| second_key(item) } }

def keys
  100.times do
    sort_by_first
    sort_by_second
  end
end

NOISE = Random.new(1).bytes(100_000)

def compress
  Zlib::Deflate.deflate(NOISE)
end

def threads
  clock = Process::CLOCK_THREAD_CPUTIME_ID
  %i[compress compute].map { |name| Thread.new { repeat(name, 0.3, clock: clock) } }.each(&:join)
end

def in_fiber
  spin(5000)
end

def fibers
  fiber = Fiber.new do
    in_fiber
    Fiber.yield
    in_fiber
  end
  2.times { fiber.resume }
end

def recurse(depth)
  depth == 0 ? spin(5000) : recurse(depth - 1)
end

def deep = recurse(40)
def too_deep = recurse(600)

10.times { |n| Object.class_eval("def callee_#{n} = spin(500)", __FILE__, __LINE__) }

# The class, the name, the file and the line each tell which method is called.
def define(number)
  Object.class_eval("class Made#{number}; def made_#{number}#{"\n" * (number + 1)}callee_#{number}; end; end",
                    "made-#{number}.rb", 1)
  Object.send(:remove_const, "Made#{number}").new
end

CHOICES = Random.new(1)

def churn
  number = CHOICES.rand(10)
  repeat("made_#{number}", 0.0003, define(number))
  GC.compact if CHOICES.rand < 0.002
end

# Each child has its own method, in the same place. They stay, so that it can be read however late.
def forks
  2.times do |number|
    fork do
      repeat("made_#{number}", 0.6, define(number))
      Process.kill(:STOP, Process.pid)
    end
  end
  2.times { Process.wait(-1, Process::WUNTRACED) }
end

def repeat(name, seconds, receiver = self, clock: Process::CLOCK_PROCESS_CPUTIME_ID)
  deadline = Process.clock_gettime(clock) + seconds
  receiver.send(name)
  receiver.send(name) while Process.clock_gettime(clock) < deadline
end

def main
  $stdout.sync = true
  repeat(:compute, 0.1)
  puts 0
  while (line = $stdin.gets)
    repeat(line.split[0], line.split[1].to_f)
    puts 0
  end
end

main
