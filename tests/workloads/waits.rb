# frozen_string_literal: true

# Threads whose waits are known. Each method is named after its reason.
require 'socket'

HELD = Mutex.new
SERVER = TCPServer.new('127.0.0.1', 0)

def lock_mutex
  HELD.synchronize { nil }
end

def idle_condition
  mutex = Mutex.new
  mutex.synchronize { ConditionVariable.new.wait(mutex) }
end

def idle_accept
  TCPServer.new('127.0.0.1', 0).accept
end

def network_reply
  TCPSocket.new('127.0.0.1', SERVER.addr[1]).read(1)
end

HELD.lock
%i[lock_mutex idle_condition idle_accept network_reply].each { |name| Thread.new { send(name) } }
sleep 0.2
puts Process.pid
$stdout.flush
$stdin.read
exit!
